//! A map as a sorted vector.
//!
//! It takes far less code than a tree. With the few processes of a recording, a search also takes a quarter of the
//! instructions of a hash table's on a board, which has no SIMD.

use std::borrow::Borrow;
use std::iter::Map;
use std::ops::RangeToInclusive;
use std::slice;

type Iter<'a, K, V> = Map<slice::Iter<'a, (K, V)>, fn(&(K, V)) -> (&K, &V)>;
type IterMut<'a, K, V> = Map<slice::IterMut<'a, (K, V)>, fn(&mut (K, V)) -> (&K, &mut V)>;

/// Its methods are those of the trees.
#[derive(Clone, Debug)]
pub(crate) struct SortedMap<K, V>(Vec<(K, V)>);

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord, V> SortedMap<K, V> {
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, usize>
    where
        K: Borrow<Q>,
    {
        self.0.binary_search_by(|(other, _)| other.borrow().cmp(key))
    }

    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.find(&key) {
            Ok(index) => return Some(std::mem::replace(&mut self.0[index].1, value)),
            Err(index) => self.0.insert(index, (key, value)),
        }
        None
    }

    pub(crate) fn insert_mut(&mut self, key: K, value: V) {
        self.insert(key, value);
    }

    pub(crate) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry { map: self, key }
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.find(key).ok().map(|index| self.0.remove(index).1)
    }

    pub(crate) fn remove_mut(&mut self, key: &K) -> bool {
        self.remove(key).is_some()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.0[self.find(key).ok()?].1)
    }

    pub(crate) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|index| &mut self.0[index].1)
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn values(&self) -> impl DoubleEndedIterator<Item = &V> + ExactSizeIterator {
        self.0.iter().map(|(_, value)| value)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub(crate) fn iter(&self) -> Iter<'_, K, V> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    fn count_up_to(&self, last: &K) -> usize {
        self.find(last).map_or_else(|index| index, |index| index + 1)
    }

    pub(crate) fn range(&self, keys: RangeToInclusive<K>) -> Iter<'_, K, V> {
        self.0[..self.count_up_to(&keys.end)].iter().map(|(key, value)| (key, value))
    }

    pub(crate) fn range_mut(&mut self, keys: RangeToInclusive<K>) -> IterMut<'_, K, V> {
        let count = self.count_up_to(&keys.end);
        self.0[..count].iter_mut().map(|(key, value)| (&*key, value))
    }
}

pub(crate) struct Entry<'a, K, V> {
    map: &'a mut SortedMap<K, V>,
    key: K,
}

impl<'a, K: Ord, V> Entry<'a, K, V> {
    pub(crate) fn or_insert_with(self, new: impl FnOnce() -> V) -> &'a mut V {
        let index = self.map.find(&self.key).unwrap_or_else(|index| {
            self.map.0.insert(index, (self.key, new()));
            index
        });
        &mut self.map.0[index].1
    }

    pub(crate) fn or_default(self) -> &'a mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }
}

impl<K: Ord, V> Extend<(K, V)> for SortedMap<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| _ = self.insert(key, value));
    }
}

impl<K, V> IntoIterator for SortedMap<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K: Ord, V> IntoIterator for &'a SortedMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[test]
fn it_behaves_as_a_btree_map() {
    let (mut sorted, mut tree) = (SortedMap::default(), std::collections::BTreeMap::new());
    let mut random = fastrand::Rng::with_seed(1);
    for value in 0..500 {
        let (key, other) = (random.u8(..), random.u8(..));
        assert_eq!(sorted.insert(key, value), tree.insert(key, value));
        assert_eq!(sorted.remove_mut(&(key / 2)), tree.remove(&(key / 2)).is_some());
        assert_eq!(sorted.entry(key / 3).or_insert_with(|| value), tree.entry(key / 3).or_insert(value));
        assert_eq!(sorted.get(&other), tree.get(&other));
        assert_eq!(sorted.get_mut(&other), tree.get_mut(&other));
        assert!(sorted.range(..=other).eq(tree.range(..=other)));
        assert!(sorted.range_mut(..=other).eq(tree.range_mut(..=other)));
    }
    assert!(sorted.into_iter().eq(tree));
}
