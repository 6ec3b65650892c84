//! Which pools a tick has to look at. Most of a thousand have nothing to do on any one tick.

use std::rc::Rc;

use super::Pool;
use crate::time::Micros;

#[derive(Default)]
pub struct Agenda {
    /// Those that anything has happened to since a tick last found them not due.
    stirred: Vec<Rc<Pool>>,
    /// No other pool is due before this.
    next_due: Micros,
}

impl Agenda {
    /// Call whenever a request deals with the pool, or it is stepped.
    pub fn stir(&mut self, pool: &Rc<Pool>) {
        if !pool.is_stirred.replace(true) {
            self.stirred.push(Rc::clone(pool));
        }
    }

    pub fn due(&mut self, all: &[Rc<Pool>], now: Micros) -> Vec<Rc<Pool>> {
        if self.next_due <= now {
            self.next_due = Micros::MAX;
            all.iter().for_each(|pool| self.stir(pool));
        }
        self.stirred.retain(|pool| {
            let due_at = pool.due_at();
            if due_at > now {
                self.next_due = self.next_due.min(due_at);
                pool.is_stirred.set(false);
            }
            due_at <= now
        });
        self.stirred.clone()
    }
}
