//! The parsed form of a mangled name.

use std::ops::Index;

/// A node's index. A substitution repeats an index, so one node can have many parents.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Indirection {
    Pointer,
    Reference,
    RvalueReference,
}

/// A piece of an expression's text.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Text(&'a str),
    Node(Id),
    /// In parentheses, unless it is a name.
    Operand(Id),
}

pub(super) enum Node<'a> {
    Name(&'a str),
    /// A type of the language, or an abbreviation such as `std::string`.
    Builtin(&'a str),
    /// `scope::name`
    Nested {
        scope: Id,
        name: Id,
    },
    /// What is declared inside a function.
    Local {
        function: Id,
        entity: Id,
    },
    Template {
        name: Id,
        arguments: Id,
    },
    /// A constructor or destructor.
    Structor {
        class: &'a str,
        is_destructor: bool,
    },
    /// `name[abi:tag]`
    Tagged {
        name: Id,
        tag: &'a str,
    },
    /// `operator int`
    Conversion(Id),
    Lambda {
        parameters: Id,
        number: usize,
    },
    /// Such as `{unnamed type#2}` and `{parm#1}`.
    Numbered(&'static str, usize),
    /// A function's name with its type.
    Encoding {
        name: Id,
        function: Id,
    },

    Function {
        result: Option<Id>,
        parameters: Id,
        qualifiers: Vec<Part<'a>>,
    },
    /// `const`, `volatile` or `restrict`, with a blank in front.
    Qualified(Id, &'static str),
    Indirect(Id, Indirection),
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        length: Option<Id>,
        element: Id,
    },
    /// The index of a template argument of the function that is being printed.
    TemplateParameter(usize),
    /// `pattern...`
    Expansion(Id),

    /// Separated by commas. As a template argument, it is a pack.
    List(Vec<Id>),
    Literal {
        kind: Id,
        is_negative: bool,
        digits: &'a str,
    },
    /// `sizeof...`
    PackSize(Id),
    /// An initializer in braces, or a fold over a pack: it needs no parentheses, and is never expanded.
    Braces(Vec<Part<'a>>),
    Fold(Vec<Part<'a>>),
    /// Whatever is printed as it stands.
    Sequence(Vec<Part<'a>>),
}

#[derive(Default)]
pub(super) struct Tree<'a>(Vec<Node<'a>>);

impl<'a> Tree<'a> {
    pub(super) fn add(&mut self, node: Node<'a>) -> Id {
        self.0.push(node);
        Id(self.0.len() - 1)
    }

    /// The items of a `List`.
    pub(super) fn items(&self, list: Id) -> Option<&[Id]> {
        if let Node::List(items) = &self[list] { Some(items) } else { None }
    }

    /// The name itself, without the functions that it is local to.
    pub(super) fn innermost(&self, mut name: Id) -> &Node<'a> {
        while let Node::Local { entity, .. } = self[name] {
            name = entity;
        }
        &self[name]
    }
}

impl<'a> Index<Id> for Tree<'a> {
    type Output = Node<'a>;

    fn index(&self, id: Id) -> &Node<'a> {
        &self.0[id.0]
    }
}
