use std::cell::Cell;

use super::*;

#[test]
fn a_lost_race_is_run_again_on_the_winners_bytes() {
    let (store, has_raced) = (MemoryStore::default(), Cell::new(false));
    let appended = update(&store, "key", |old| {
        if !has_raced.replace(true) {
            store.write("key", b"theirs ", None);
        }
        (Some([old, b"mine"].concat()), ())
    });
    assert_eq!(appended, Ok(()));
    assert_eq!(store.read("key").unwrap().0, b"theirs mine");
}

#[test]
fn losing_every_race_writes_nothing() {
    let store = MemoryStore::default();
    let result = update(&store, "key", |_| {
        store.write(
            "key",
            b"theirs",
            store.read("key").map(|(_, version)| version),
        );
        (Some(b"mine".to_vec()), ())
    });
    assert_eq!(result, Err(Contended));
    assert_eq!(store.read("key").unwrap().0, b"theirs");
}
