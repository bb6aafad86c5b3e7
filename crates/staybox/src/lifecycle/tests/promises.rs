//! Rounds of clients, and what must be true after each.

use std::time::Duration;

use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::client::{Client, Flag, Verb};
use crate::engine::memory::SharedWorld;
use crate::lifecycle::replace::Reset;
use crate::model::container::{KILLED, Phase};
use crate::model::spec::{DEFAULT_NETWORK, NO_NETWORK, Spec};

/// What happens to the sandbox before a round's clients come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    Nothing,
    CommandStarts,
    Sleeps,
    Crashes,
    IsDamaged,
    HomesAreDeleted,
}

#[derive(Clone, Debug)]
struct Round {
    event: Event,
    clients: Vec<Client>,
}

fn round() -> impl Strategy<Value = Round> {
    use Event::*;
    let events =
        vec![Nothing, Nothing, Nothing, CommandStarts, Sleeps, Crashes, IsDamaged, HomesAreDeleted];
    (prop::sample::select(events), prop::collection::vec(Client::any(), 1..4))
        .prop_map(|(event, clients)| Round { event, clients })
}

/// The sandbox as an open finds it.
#[derive(Clone, Debug, PartialEq)]
struct View {
    id: String,
    spec: Spec,
    files: Vec<usize>,
    workspace: Vec<usize>,
    has_command: bool,
}

struct Story {
    world: SharedWorld,
    homes: tempfile::TempDir,
    can_sleep: bool,
}

impl Story {
    async fn run(&self, client: &Client) -> Option<crate::Result<Option<String>>> {
        client.run(&self.world, self.homes.path(), self.can_sleep).await
    }

    /// The next open succeeds, whatever came before, and leaves one sandbox running.
    async fn open(&self, home: u8) -> View {
        let opened = self.run(&Client::sound(home, Verb::Open)).await.unwrap();
        let id = opened.unwrap_or_else(|error| panic!("{error:#}")).unwrap();
        let mut world = self.world.lock();
        let runs = world.containers.iter().filter(|it| it.seen.phase == Phase::Running);
        assert_eq!(
            runs.filter(|it| it.has_workspace && !it.seen.name.contains("-aside-")).count(),
            1
        );
        let workspace = world.workspace.clone().unwrap().1;
        let it = world.get(&id).unwrap();
        View {
            spec: it.spec.clone(),
            files: it.files.clone(),
            has_command: it.has_command,
            id,
            workspace,
        }
    }

    /// Does some work in the sandbox, and lets the event happen.
    fn prepare(&self, view: &mut View, file: usize, event: Event) {
        view.files.push(file);
        view.workspace.push(file);
        view.has_command = event == Event::CommandStarts;
        let mut world = self.world.lock();
        world.workspace.as_mut().unwrap().1.push(file);
        let it = world.get(&view.id).unwrap();
        it.files.push(file);
        (it.has_command, it.is_damaged) = (view.has_command, event == Event::IsDamaged);
        match event {
            Event::Sleeps | Event::IsDamaged => world.stop(&view.id, 0),
            Event::Crashes => world.stop(&view.id, KILLED),
            Event::HomesAreDeleted => std::fs::remove_dir_all(self.homes.path()).unwrap(),
            Event::Nothing | Event::CommandStarts => {}
        }
        world.now += Duration::from_secs(3600);
    }

    async fn play(&self, before: &View, round: &Round) -> View {
        let outcomes = join_all(round.clients.iter().map(|client| self.run(client))).await;
        // Only a client's own home knows what is left to do of its purge.
        let home = if let [only] = &round.clients[..] { only.home } else { 9 };
        let after = self.open(home).await;

        let any = |matches: &dyn Fn(&Client) -> bool| round.clients.iter().any(matches);
        let resets = |it: &Client, option: fn(Reset) -> bool| {
            matches!(it.verb, Verb::Reset(options) if option(options))
                && (self.passes_trial(it) || before.spec.user.is_some())
        };
        if !any(&|it| resets(it, |options| options.purge)) {
            assert_eq!(after.workspace, before.workspace, "the workspace was lost");
        }
        if before.has_command && !any(&|it| resets(it, |options| options.force)) {
            assert_eq!(after, *before, "a running command was disturbed");
        }
        // A first open makes no trial, so a task can have a user with which no reset works.
        let has_bad_user = before.spec.user.is_some();
        let is_doomed = round.event == Event::IsDamaged
            || (!self.can_sleep && has_bad_user)
            || (!self.can_sleep && matches!(round.event, Event::Sleeps | Event::Crashes));
        if !is_doomed && !any(&|it| self.may_lose_files(it)) {
            assert_eq!((&after.id, &after.files), (&before.id, &before.files), "work was lost");
        }
        let was_confined = before.spec.network == NO_NETWORK;
        if was_confined && !any(&|it| it.flag == Some(Flag::Network(DEFAULT_NETWORK))) {
            assert_eq!(after.spec.network, NO_NETWORK, "confinement failed open");
        }
        if let ([client], [outcome]) = (&round.clients[..], &outcomes[..])
            && let Verb::Reset(options) = client.verb
            && client.flag.is_none_or(Flag::can_work)
            && !has_bad_user
        {
            let mut spec = before.spec.clone();
            client.flag.map(|flag| flag.apply(&mut spec));
            let workspace = if options.purge { Vec::new() } else { before.workspace.clone() };
            let is_done =
                (&after.spec, &after.workspace) == (&spec, &workspace) && after.files.is_empty();
            let is_undone = (&after.files, &after.workspace) == (&before.files, &before.workspace);
            assert!(is_done || !matches!(outcome, Some(Ok(_))), "a reset did nothing: {after:?}");
            assert!(
                is_done || is_undone || is_doomed || !self.can_sleep,
                "half a reset: {after:?}"
            );
            assert!(is_done || client.fault.is_some() || before.has_command, "{outcome:?}");
        }
        after
    }

    fn passes_trial(&self, client: &Client) -> bool {
        client.flag.is_none_or(|flag| flag.can_work() || flag == Flag::BadMount)
    }

    fn may_lose_files(&self, client: &Client) -> bool {
        // What a trial cannot see costs the old container only where that cannot be set aside.
        let replaces = |is_set_aside| match is_set_aside {
            true => client.flag.is_none_or(Flag::can_work),
            false => self.passes_trial(client),
        };
        match client.verb {
            Verb::Reset(options) => replaces(self.can_sleep && !options.purge),
            Verb::Recreate => replaces(self.can_sleep),
            Verb::Stop => !self.can_sleep,
            Verb::ReapAll | Verb::Purge => true,
            Verb::Open | Verb::Reap => false,
        }
    }

    /// Once all is idle, the reaper clears every container, and a purge the rest.
    async fn wind_down(&self) {
        {
            let mut world = self.world.lock();
            let ids: Vec<_> = world.containers.iter().map(|it| it.seen.id.clone()).collect();
            ids.iter().for_each(|id| world.stop(id, 0));
            world.now += Duration::from_secs(8 * 86_400);
        }
        self.run(&Client::sound(0, Verb::Reap)).await.unwrap().unwrap();
        assert_eq!(self.world.lock().containers.len(), 0, "a container leaked");
        assert!(self.world.lock().workspace.is_some());
        self.run(&Client::sound(0, Verb::Purge)).await.unwrap().unwrap();
        let world = self.world.lock();
        assert!(world.workspace.is_none() && world.note.is_none());
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_promises_hold(can_sleep in prop::bool::weighted(0.75), rounds in prop::collection::vec(round(), 1..6)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let story = Story { world: SharedWorld::default(), homes: tempfile::tempdir().unwrap(), can_sleep };
            let mut view = story.open(0).await;
            for (file, round) in rounds.iter().enumerate() {
                story.prepare(&mut view, file, round.event);
                view = story.play(&view, round).await;
            }
            story.wind_down().await;
        });
    }
}
