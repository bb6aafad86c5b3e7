//! A new host must serve an old running guest, so these bytes never change.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use staybox_protocol::*;

use crate::without_hanging;

const POLICY: IdlePolicy = IdlePolicy { lifetime_seconds: 300, max_unattended_seconds: 7 };

#[track_caller]
fn pin<T: Serialize + DeserializeOwned + PartialEq + Debug>(message: T, bytes: &[u8]) {
    assert_eq!(encode(&message), bytes);
    assert_eq!(decode(bytes), Ok(message));
}

#[test]
fn frames_and_hellos() {
    without_hanging(async {
        let mut wire = Vec::new();
        write_hello(&mut wire, &GuestHello { version: 1, boot: 300 }).await.unwrap();
        let frame = Frame { stream: 0x0403_0201, kind: Frame::DATA, payload: b"hi".into() };
        write_frame(&mut wire, &frame).await.unwrap();
        assert_eq!(wire, b"\x03\0\0\0\0\0\0\0\0\x01\xac\x02\x02\0\0\0\x01\x02\x03\x04\x02hi");
    });
    let opening = [Frame::HELLO, Frame::OPEN];
    let on_streams = [Frame::DATA, Frame::STDERR, Frame::EOF, Frame::REPLY, Frame::CONTROL];
    let upkeep = [Frame::CREDIT, Frame::CLOSE, Frame::PING, Frame::PONG, Frame::FILLER];
    assert_eq!([&opening[..], &on_streams, &upkeep].concat(), Vec::from_iter(0..=11));
    pin(HostHello { version: 1, role: Role::Observer }, b"\x01\0");
    pin(HostHello { version: 1, role: Role::User(POLICY) }, b"\x01\x01\xac\x02\x07");
    pin(HostHello { version: 1, role: Role::Owner }, b"\x01\x02");
    pin(HostHello { version: 3, role: Role::Gateway }, b"\x03\x03");
}

#[test]
fn requests_and_controls() {
    let size = TerminalSize { rows: 24, columns: 80 };
    let command = Command {
        user: Some("u".into()),
        directory: Some(b"d".into()),
        env: vec![(b"K".into(), b"V".into())],
        timeout_millis: Some(9),
        stdin: true,
        terminal: Some(size),
        session: Some(Session { name: "s".into(), first_directory: None }),
        ..Command::new(Program::Argv(vec![b"ls".into()]))
    };
    pin(
        Request::Run(command),
        b"\0\0\x01\x02ls\x01\x01u\x01\x01d\x01\x01K\x01V\x01\x09\x01\0\x01\x18\x50\x01\x01s\0",
    );
    pin(Request::Status, b"\x01");
    pin(Request::Processes, b"\x02");
    pin(Request::Stop(StopWhen::Unused), b"\x03\0");
    pin(Request::Stop(StopWhen::NoCommands), b"\x03\x01");
    pin(Request::Link, b"\x04");
    pin(Request::Connect(80), b"\x07\x50");
    pin(Control::Interrupt(2), b"\0\x04");
    pin(Control::Kill, b"\x01");
    pin(Control::Resize(size), b"\x02\x18\x50");
}

#[test]
fn a_request_for_a_caller() {
    let account = Some(HostAccount { name: "n".into(), umask: 2, groups: vec![7] });
    let request = Request::For(Caller { login: true, account }, Request::Status.into());
    pin(request, b"\x08\x01\x01\x01n\x02\x01\x07\x01");
}

#[test]
fn replies() {
    use FailureKind::*;
    pin(Reply::Done, b"\0");
    let general = [Other, Unsupported, Invalid, Busy, NotFound];
    let specific = [PermissionDenied, IsADirectory, NotADirectory, ConnectionRefused];
    for (tag, kind) in (0..).zip(general.into_iter().chain(specific)) {
        pin(Reply::Failed(Failure::new(kind, "m")), &[1, tag, 1, b'm']);
    }
    pin(Reply::Started, b"\x02");
    let exit = Exit { code: 137, signal: Some(9), timed_out: false, out_of_memory: true };
    pin(Reply::Exited(exit), b"\x03\x92\x02\x01\x12\0\x01");
    pin(Reply::Notice("n".into()), b"\x04\x01n");
    pin(Reply::Directory(b"/".into()), b"\x09\x01/");
    let activity = Activity {
        clients: 1,
        commands: 2,
        jobs: 3,
        processes: 4,
        process_names: vec!["p".into()],
        unattended_seconds: 5,
        idle_seconds: 6,
        policy: POLICY,
    };
    pin(Reply::Status(activity), b"\x05\x01\x02\x03\x04\x01\x01p\x05\x06\xac\x02\x07");
    let process = ProcessInfo {
        pid: 2,
        parent: 1,
        user: "u".into(),
        age_seconds: 3,
        cpu_millis: 4,
        memory_bytes: 5,
        command: "c".into(),
    };
    pin(Reply::Process(process), b"\x06\x02\x01\x01u\x03\x04\x05\x01c");
}

#[test]
fn jobs() {
    let start = JobRequest::Start { command: Command::new(Program::Shell), input: Some(vec![9]) };
    pin(Request::Job(start), b"\x05\0\x02\0\0\0\0\0\0\0\0\x01\x01\x09");
    pin(JobRequest::List, b"\x01");
    pin(JobRequest::Act(7, JobAction::Status), b"\x02\x07\0");
    pin([JobAction::Wait, JobAction::Kill], b"\x01\x02");
    pin([JobAction::Write, JobAction::CloseInput], b"\x04\x05");
    let (last_lines, last_bytes, limit) = (Some(6), Some(7), Some(8));
    let range = LogRange { offset: 5, last_lines, last_bytes, limit, follow: true };
    pin(JobAction::Read(range), b"\x03\x05\x01\x06\x01\x07\x01\x08\x01");

    pin(Reply::Job(JobReply::Offset { offset: 2, dropped: 3 }), b"\x07\x01\x02\x03");
    let info = JobInfo {
        id: 2,
        command: "c".into(),
        user: "u".into(),
        phase: JobPhase::Running,
        has_processes: true,
        started_at: 3,
        finished_at: Some(4),
        log_start: 5,
        log_end: 6,
    };
    pin(JobReply::Status(info), b"\0\x02\x01c\x01u\0\x01\x03\x01\x04\x05\x06");
    let exit = Exit { code: 2, signal: None, timed_out: false, out_of_memory: false };
    let ends = [JobPhase::Exited(exit), JobPhase::Killed(exit), JobPhase::Interrupted];
    pin(ends, b"\x01\x04\0\0\0\x02\x04\0\0\0\x03");
}

#[test]
fn jobs_since_version_2() {
    let command = Command::new(Program::Shell);
    pin(
        JobRequest::StartAfter { last_id: 7, command, input: None },
        b"\x03\x07\x02\0\0\0\0\0\0\0\0\0",
    );
    pin(JobAction::Input, b"\x06");
    pin(JobAction::Resize(TerminalSize { rows: 1, columns: 2 }), b"\x07\x01\x02");
    pin(JobAction::WaitForPort(80), b"\x08\x50");
    pin(JobReply::Input { is_open: true, is_terminal: false, offset: 9 }, b"\x02\x01\0\x09");
    pin([JobReply::Listening, JobReply::NotDetached], b"\x03\x04");
    pin(Control::Detach(Detach { last_id: 7, keeps_timeout: true }), b"\x03\x07\x01");
}

#[test]
fn files() {
    let actions: [(_, &[u8]); _] = [
        (FileAction::Read { offset: 1, length: 2 }, b"\0\x01\x02"),
        (FileAction::Write, b"\x01"),
        (FileAction::List, b"\x02"),
        (FileAction::Stat { follow: true }, b"\x03\x01"),
        (FileAction::Remove { recursive: true }, b"\x04\x01"),
        (FileAction::Pack { follow: false }, b"\x05\0"),
        (FileAction::Unpack { name: Some(b"n".into()) }, b"\x06\x01\x01n"),
        (FileAction::WriteWithMode(0o755), b"\x07\xed\x03"),
    ];
    for (action, bytes) in actions {
        let request = FileRequest { user: Some("u".into()), path: b"p".into(), action };
        pin(Request::File(request), &[b"\x06\x01\x01u\x01p", bytes].concat());
    }
    let attributes = Attributes { mode: 4, seconds: -1, nanos: 5 };
    let stat = |kind| FileStat { kind, size: 1, uid: 2, gid: 3, attributes };
    pin(Reply::File(FileReply::Stat(stat(FileKind::File))), b"\x08\0\0\x01\x02\x03\x04\x01\x05");
    pin(
        Reply::File(FileReply::Entries(vec![(b"n".into(), stat(FileKind::Symlink(b"t".into())))])),
        b"\x08\x01\x01\x01n\x02\x01t\x01\x02\x03\x04\x01\x05",
    );
    pin([FileKind::Directory, FileKind::Special], b"\x01\x03");
}

#[test]
fn gateway_messages() {
    let endpoint = ([127, 0, 0, 53], 53);
    let (variables, resolver) = (vec![(b"A".to_vec(), b"b".to_vec())], b"r".to_vec());
    pin(Request::Gateway(GatewayRequest::Claim), b"\x09\0");
    pin(
        GatewayRequest::Configure { variables, resolver, authority: Vec::new() },
        b"\x01\x01\x01A\x01b\x01r\0",
    );
    pin(
        GatewayRequest::Bind { endpoint, datagrams: true, hand_over: false },
        b"\x02\x7f\0\0\x35\x35\x01\0",
    );
    pin(GatewayRequest::Accept, b"\x03");
    pin(Reply::Destination(endpoint), b"\x0a\x7f\0\0\x35\x35");
}
