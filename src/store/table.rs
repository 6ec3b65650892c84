use bytemuck::Pod;

use super::{Contended, Store};

/// A record laid out as a head followed by rows. Bytes of any other length read as a new record.
#[derive(Clone, Debug)]
pub struct Table<Head, Row> {
    pub head: Head,
    pub rows: Vec<Row>,
}

impl<Head: Pod, Row: Pod> Table<Head, Row> {
    pub fn read(store: &dyn Store, key: &str) -> Self {
        Self::decode(&store.read(key).unwrap_or_default().0)
    }

    /// As [`super::update`]. A change that leaves the bytes as they were writes nothing.
    pub fn update<T>(
        store: &dyn Store,
        key: &str,
        mut change: impl FnMut(&mut Self) -> T,
    ) -> Result<(Self, T), Contended> {
        super::update(store, key, |old| {
            let mut table = Self::decode(old);
            let result = change(&mut table);
            let new = [
                bytemuck::bytes_of(&table.head),
                bytemuck::cast_slice(&table.rows),
            ]
            .concat();
            ((new != old).then_some(new), (table, result))
        })
    }

    fn decode(bytes: &[u8]) -> Self {
        match bytes.split_at_checked(size_of::<Head>()) {
            Some((head, rows)) if rows.len().is_multiple_of(size_of::<Row>()) => Self {
                head: bytemuck::pod_read_unaligned(head),
                rows: bytemuck::pod_collect_to_vec(rows),
            },
            _ => Self {
                head: Head::zeroed(),
                rows: Vec::new(),
            },
        }
    }
}
