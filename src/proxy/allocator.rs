//! Keeps a few freed blocks of each small size for the next request.
//!
//! Envoy's own work between two callbacks empties the processor's caches, so an allocator costs as
//! much as it has code. These lists take a few instructions, and the system's takes hundreds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// Blocks are powers of two, from this size on. It is also their alignment.
const SMALLEST: usize = 8;
const SIZES: usize = 8;
/// Of each size, which bounds all that is kept at 128 KiB.
const MOST_KEPT: usize = 64;

struct Recycler([FreeList; SIZES]);

/// Each free block begins with the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    length: Cell<usize>,
}

#[global_allocator]
static ALLOCATOR: Recycler = Recycler(
    [const {
        FreeList {
            first: Cell::new(null_mut()),
            length: Cell::new(0),
        }
    }; SIZES],
);

// SAFETY: a module has one thread.
unsafe impl Sync for Recycler {}

impl Recycler {
    /// The list for this layout if it has one, and the layout of the block that the system gives.
    fn find(&self, layout: Layout) -> (Option<&FreeList>, Layout) {
        let size = layout.size().max(SMALLEST).next_power_of_two();
        match self.0.get((size / SMALLEST).trailing_zeros() as usize) {
            // SAFETY: both are small powers of two.
            Some(list) if layout.align() <= SMALLEST => (Some(list), unsafe {
                Layout::from_size_align_unchecked(size, SMALLEST)
            }),
            _ => (None, layout),
        }
    }
}

// SAFETY: every block comes from the system and goes back to it with the layout that `find` gives,
// which is at least the one asked for. A block on a list is in no other use, and has room for an address.
unsafe impl GlobalAlloc for Recycler {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.find(layout) {
            (Some(list), _) if list.length.get() > 0 => {
                list.length.update(|length| length - 1);
                (list.first).replace(unsafe { list.first.get().cast::<*mut u8>().read() })
            }
            (_, layout) => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.find(layout) {
            (Some(list), _) if list.length.get() < MOST_KEPT => {
                list.length.update(|length| length + 1);
                unsafe { block.cast::<*mut u8>().write(list.first.replace(block)) };
            }
            (_, layout) => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (self.find(layout).1, self.find(wanted).1) {
            (old, new) if old == new => block,
            (old, new) if old.align() == new.align() && self.find(wanted).0.is_none() => unsafe {
                System.realloc(block, old, new.size())
            },
            _ => unsafe {
                let moved = self.alloc(wanted);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(size));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
