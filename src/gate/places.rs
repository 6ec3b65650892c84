use std::collections::VecDeque;

/// A waiter's number in its worker's line. Later arrivals have higher ones.
pub type Place = u64;

/// Places in order of arrival. Waiters mostly leave from the two ends, where removal is cheap.
#[derive(Default)]
pub struct Places(VecDeque<Place>);

impl Places {
    /// `place` must be the highest so far.
    pub fn push(&mut self, place: Place) {
        self.0.push_back(place);
    }

    pub fn remove(&mut self, place: Place) {
        if let Ok(index) = self.0.binary_search(&place) {
            self.0.remove(index);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Place> {
        self.0.iter().copied()
    }

    pub fn oldest(&self) -> Option<Place> {
        self.0.front().copied()
    }

    pub fn newest(&self) -> Option<Place> {
        self.0.back().copied()
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }
}
