//! Paths merged by their common beginnings. A tree is only a shape: its users keep weights in vectors beside it.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::labels::{LabelId, Paths};
use super::{Summary, Weight};

/// Numbered in order of creation, so a parent comes before its children.
pub(crate) type NodeId = usize;

pub(crate) const ROOT: NodeId = 0;

pub(crate) struct Tree {
    /// Each node's parent and label. The root's entry means nothing.
    nodes: Vec<(u32, LabelId)>,
    children: FxHashMap<(u32, LabelId), u32>,
}

/// A node as [`Tree::outline`] lists it.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub(crate) node: NodeId,
    pub(crate) label: LabelId,
    /// 0 for the root's children.
    pub(crate) depth: usize,
    /// No sibling follows.
    pub(crate) last: bool,
}

impl Tree {
    pub(crate) fn new() -> Self {
        Tree { nodes: vec![(0, 0)], children: FxHashMap::default() }
    }

    pub(crate) fn label(&self, node: NodeId) -> LabelId {
        self.nodes[node].1
    }

    pub(crate) fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        *self.children.entry((parent as u32, label)).or_insert_with_key(|&node| {
            self.nodes.push(node);
            (self.nodes.len() - 1) as u32
        }) as NodeId
    }

    /// Adds an event's stacks, from the leaf up if `reverse`. Returns the node where each ended, for [`Tree::totals`].
    pub(crate) fn add(
        &mut self,
        summary: &Summary,
        event: usize,
        paths: &Paths,
        reverse: bool,
    ) -> Vec<(NodeId, Weight)> {
        let mut descend = |node, label| self.child(node, label);
        let ends = summary.stacks_of(event).map(|stack| {
            let path = paths.of(stack);
            (if reverse { path.rfold(ROOT, &mut descend) } else { path.fold(ROOT, &mut descend) }, stack.weight)
        });
        ends.collect()
    }

    /// For each node, the weight of the stacks that end in it or below it.
    pub(crate) fn totals(&self, ends: &[(NodeId, Weight)]) -> Vec<Weight> {
        let mut totals = vec![Weight::default(); self.nodes.len()];
        for &(node, weight) in ends {
            totals[node] += weight;
        }
        for node in (1..self.nodes.len()).rev() {
            let total = totals[node];
            totals[self.nodes[node].0 as usize] += total;
        }
        totals
    }

    /// Lists the nodes that `keep` accepts, each before its children, with siblings in `order`.
    pub(crate) fn outline(
        &self,
        keep: impl Fn(NodeId) -> bool,
        order: impl Fn(NodeId, NodeId) -> Ordering,
    ) -> Vec<Line> {
        let parent = |node: NodeId| self.nodes[node].0 as NodeId;
        let mut kept: Vec<NodeId> = (1..self.nodes.len()).filter(|&node| keep(node)).collect();
        kept.sort_unstable_by(|&a, &b| parent(a).cmp(&parent(b)).then_with(|| order(a, b)));
        let children = |node: NodeId| {
            &kept[kept.partition_point(|&other| parent(other) < node)
                ..kept.partition_point(|&other| parent(other) <= node)]
        };

        // No recursion: a stack can be thousands of frames deep.
        let mut lines = Vec::with_capacity(kept.len());
        let mut pending = vec![children(ROOT)];
        while let Some(siblings) = pending.pop() {
            if let Some((&node, rest)) = siblings.split_first() {
                lines.push(Line { node, label: self.label(node), depth: pending.len(), last: rest.is_empty() });
                pending.extend([rest, children(node)]);
            }
        }
        lines
    }
}
