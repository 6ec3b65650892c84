use std::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};

use crate::policy::Class;

/// One value for each class, with a lookup that cannot fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct PerClass<T>(pub [T; 4]);

impl<T> Index<Class> for PerClass<T> {
    type Output = T;

    fn index(&self, class: Class) -> &T {
        match class {
            Class::Critical => &self.0[0],
            Class::Normal => &self.0[1],
            Class::Degraded => &self.0[2],
            Class::Background => &self.0[3],
        }
    }
}

impl<T> IndexMut<Class> for PerClass<T> {
    fn index_mut(&mut self, class: Class) -> &mut T {
        match class {
            Class::Critical => &mut self.0[0],
            Class::Normal => &mut self.0[1],
            Class::Degraded => &mut self.0[2],
            Class::Background => &mut self.0[3],
        }
    }
}
