use super::*;
use crate::testing::World;

const OLD: u64 = 1;
const NEW: u64 = 2;

fn join(world: &mut World, policy: u64) -> Membership {
    world.now += 1;
    let (namespace, now) = (Namespace::new("shop"), world.now);
    Membership::join(&mut world.context(), &namespace, policy, now).unwrap()
}

#[test]
fn workers_share_a_secret_and_have_one_leader() {
    let world = &mut World::default();
    let (first, second) = (join(world, OLD), join(world, OLD));
    assert_eq!(first.secret(), second.secret());
    assert_ne!(first.secret(), Secret::default());
    assert_ne!(first.me().mailbox, second.me().mailbox);
    assert_eq!((first.is_leader(), second.is_leader()), (true, false));
}

#[test]
fn a_silent_worker_loses_its_lead_and_its_mailbox_and_can_come_back() {
    let world = &mut World::default();
    let mut stalled = join(world, OLD);
    world.now += SILENCE_LIMIT;
    let next = join(world, OLD);
    assert!(next.is_leader() && next.knows_dead(stalled.me().id));
    assert_eq!(next.me().mailbox, stalled.me().mailbox);

    stalled.refresh(&mut world.context());
    let mailbox = stalled.me().mailbox;
    assert_ne!(mailbox, next.me().mailbox);
    assert_eq!(world.effects.last(), Some(&Effect::Listen { mailbox }));
}

#[test]
fn a_worker_that_stalled_in_the_middle_of_a_callback_evicts_nobody() {
    let world = &mut World::default();
    let mut stalled = join(world, OLD);
    let stalled_at = world.now;
    world.now += 2 * SILENCE_LIMIT;
    let living = join(world, OLD);

    world.now = stalled_at;
    stalled.refresh(&mut world.context());
    assert!(!stalled.knows_dead(living.me().id));
    assert_ne!(stalled.me().mailbox, living.me().mailbox);
}

#[test]
fn the_newest_policy_is_in_charge_until_only_an_older_one_gets_requests() {
    let world = &mut World::default();
    let (mut old, mut new) = (join(world, OLD), join(world, NEW));
    assert!(new.epoch() > old.epoch());
    old.refresh(&mut world.context());
    assert_eq!((old.is_in_charge(), new.is_in_charge()), (false, true));

    world.now += 3 * SECOND;
    old.note_request(&mut world.context());
    new.refresh(&mut world.context());
    assert_eq!((old.is_in_charge(), new.is_in_charge()), (true, false));

    new.note_request(&mut world.context());
    old.refresh(&mut world.context());
    assert_eq!((old.is_in_charge(), new.is_in_charge()), (false, true));
}

#[test]
fn a_wake_reaches_a_worker_that_joined_since_the_last_beat() {
    let world = &mut World::default();
    let (first, second) = (join(world, OLD), join(world, OLD));
    world.effects.clear();
    first.wake_others(&mut world.context());
    let (mailbox, topic) = (second.me().mailbox, crate::Topic::Switches);
    assert_eq!(world.effects, [Effect::Wake { mailbox, topic }]);
}
