//! The sandbox is the machine that programs expect.

use crate::support::*;

#[test]
fn what_programs_take_for_granted_is_there() {
    let fx = Fixture::new().with("network", "none");
    assert_eq!(fx.sh("echo $LANG $LOGNAME; printf é | wc -m"), "C.UTF-8 root\n1");
    assert_eq!(fx.staybox(["run", "-e", "LANG=C", "printenv", "LANG"]).succeeds(), "C");
    assert_eq!(fx.sh("mkdir d; chgrp staff d; chmod 2775 d; stat -c %a d"), "2775");
    assert_eq!(fx.sh("head -c 200M /dev/zero >/dev/shm/big && rm /dev/shm/big; echo $?"), "0");
    fx.sh("getent hosts $(hostname) && getent hosts localhost");

    let ask = "import grp, os, pwd; me = pwd.getpwuid(os.getuid()); \
               print(me.pw_name, me.pw_dir, grp.getgrgid(os.getgid()).gr_name)";
    for _ in 0..2 {
        let run = ["run", "-u", "4321:8765", "python", "-c", ask];
        assert_eq!(fx.staybox(run).succeeds(), "4321 /home/4321 8765");
    }
    assert_eq!(fx.sh("grep -c 4321 /etc/passwd; su 4321 -c 'touch ~/mine && whoami'"), "1\n4321");
}

#[tokio::test]
async fn commands_and_paths_start_in_the_images_directory_and_a_job_at_each_start() {
    let script = "echo \"$PWD $FROM_IMAGE\" >>/workspace/starts\nexec sleep 700";
    let fx = Fixture::new().with("image", image::ENTRYPOINT);
    fx.staybox(["up", "--workdir=image", "--shm-size=8m", "--on-start", script]).succeeds();
    assert_eq!(fx.sh("pwd; df -k /dev/shm | awk 'END { print $2 }'"), "/etc\n8192");
    assert_eq!(fx.staybox(["run", "-w", "..", "pwd"]).succeeds(), "/");
    assert_eq!(fx.staybox(["run", "--session=s", "-c", "pwd"]).succeeds(), "/etc");
    let sandbox = fx.builder().open().await.unwrap();
    assert!(sandbox.read_file("passwd").await.unwrap().starts_with(b"root:"));
    sandbox.close().await.unwrap();

    let starts = || fx.sh("cat /workspace/starts; true");
    eventually("it has run", || starts() == "/etc yes");
    assert_eq!(fx.staybox(["job", "ls", "--json"]).json()[0]["command"], script);
    assert_eq!(fx.sh("pgrep -f 'FROM_[I]MAGE' | wc -l"), "0", "the script is in an argument");
    fx.staybox(["stop"]).succeeds();
    eventually("it has run again", || starts() == "/etc yes\n/etc yes");
}

#[test]
fn a_directory_that_the_image_lacks_is_made_for_its_user() {
    let fx = Fixture::new().with("image", image::NOPASSWD).with("workdir", "/srv/new app");
    assert_eq!(fx.sh("touch mine && pwd"), "/srv/new app");
}
