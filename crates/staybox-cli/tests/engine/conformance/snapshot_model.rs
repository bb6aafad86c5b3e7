//! Random changes, saves, restores, updates and forks, held against a model of what each task and
//! each snapshot should have. `STAYBOX_TEST_SEED` and `STAYBOX_TEST_ROUNDS` make other runs.

use std::collections::BTreeMap;

use crate::support::*;

/// A task's trees, and those of its snapshots.
#[derive(Default)]
struct Model {
    trees: String,
    snapshots: BTreeMap<String, String>,
}

fn trees(fx: &Fixture, task: &str, seed: Option<u64>) -> String {
    let fidelity = match fx.engine() {
        Engine::Kubernetes => "absent",
        engine if engine.is_embedded() => "exact",
        engine if engine.is_gvisor() => "gvisor",
        _ => "archived",
    };
    let mut run = fx.staybox([
        "run",
        "--task",
        task,
        "python3",
        "-c",
        include_str!("snapshot_model/trees.py"),
        fidelity,
    ]);
    run.args(seed.map(|seed| seed.to_string())).succeeds()
}

#[track_caller]
fn assert_same(found: &str, expected: &str) {
    let only_in = |a: &str, b: &str| {
        Vec::from_iter(a.lines().filter(|line| b.lines().all(|it| it != *line)).map(str::to_owned))
    };
    assert!(
        found == expected,
        "found {:#?}\nexpected {:#?}",
        only_in(found, expected),
        only_in(expected, found)
    );
}

#[test]
fn every_tree_equals_the_models() {
    let fx = Purged::new(Fixture::new().with("image", image::DEBIAN));
    let seed = std::env::var("STAYBOX_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tasks = vec![Model { trees: trees(&fx, "0", Some(seed)), ..Model::default() }];
    let mut verbs = Vec::new();
    for round in 0..rounds(if fx.engine().is_embedded() { 24 } else { 6 }) {
        if verbs.is_empty() {
            verbs = vec!["restore", "fork", "update", "save", "restore", "save"];
            // The last comes first, so that there is something to restore.
            random.shuffle(&mut verbs[..5]);
        }
        let (verb, count) = (verbs.pop().unwrap(), tasks.len());
        let with_snapshots = (0..count).filter(|at| !tasks[*at].snapshots.is_empty());
        let at = match verb {
            "restore" => random.choice(Vec::from_iter(with_snapshots)).unwrap(),
            _ => random.usize(..count),
        };
        let (task, model) = (at.to_string(), &mut tasks[at]);
        let staybox = |args: &[&str]| fx.staybox(args).args(["--task", &task]).succeeds();
        eprintln!("seed {seed}, round {round}: {verb} in task {task}");
        model.trees = trees(&fx, &task, Some(random.u64(..)));
        if random.u8(..4) == 0 {
            staybox(&["stop"]);
        }
        let chosen = random.choice(&model.snapshots).map(|(name, it)| (name.clone(), it.clone()));
        match (verb, chosen) {
            ("save", _) => {
                _ = model.snapshots.insert(staybox(&["snapshot", "save"]), model.trees.clone())
            }
            ("restore", Some((name, saved))) => {
                staybox(&["snapshot", "restore", &name]);
                model
                    .snapshots
                    .insert("before-restore".into(), std::mem::replace(&mut model.trees, saved));
                if name != "before-restore" && random.bool() {
                    staybox(&["snapshot", "rm", &name]);
                    model.snapshots.remove(&name);
                }
            }
            ("update", _) if fx.engine() == Engine::Kubernetes => _ = staybox(&["reset"]),
            ("update", _) => _ = staybox(&["update", &format!("--shm-size={}m", 64 + round)]),
            (_, chosen) => {
                let (new, chosen) = (count.to_string(), chosen.filter(|_| random.bool()));
                let from = chosen.iter().flat_map(|(name, _)| ["--snapshot", name]);
                staybox(&Vec::from_iter(["fork", &new].into_iter().chain(from)));
                let copied = chosen.map_or_else(|| model.trees.clone(), |(_, saved)| saved);
                tasks.push(Model { trees: copied, ..Model::default() });
                assert_same(&trees(&fx, &new, None), &tasks[count].trees);
                continue;
            }
        }
        assert_same(&trees(&fx, &task, None), &model.trees);
    }
    fx.note_tasks();
    // Forks outlive their parents, which come before them.
    for (task, model) in tasks.iter().enumerate() {
        assert_same(&trees(&fx, &task.to_string(), None), &model.trees);
        fx.staybox(["rm", "--purge", &task.to_string()]).succeeds();
    }
    fx.assert_nothing_is_left();
}
