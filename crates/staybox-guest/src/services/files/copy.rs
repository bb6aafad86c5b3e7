//! The guest's side of copying a tree.

use rustix::io::Errno;
use staybox_protocol::tree::{Destination, Trust, Unpacker, Walker, is_name};
use staybox_protocol::{Channel, Inbox, Reply, Sender};

use super::place::Lookup;
use super::stop::{Stop, next_data};

pub async fn pack(path: Lookup<'_>, follow: bool, sender: &Sender) -> Result<(), Stop> {
    let place = path.find(follow)?;
    let mut walker = Walker::new(&place.directory, &place.name)?;
    while let Some(batch) = walker.next_batch()? {
        sender.data(Channel::Main, batch).await?;
        tokio::task::yield_now().await;
    }
    Ok(())
}

pub async fn unpack(
    path: Lookup<'_>,
    source_name: Option<&[u8]>,
    sender: &Sender,
    inbox: &mut Inbox,
) -> Result<(), Stop> {
    if !source_name.is_none_or(is_name) {
        return Err(Errno::INVAL.into());
    }
    let place = path.without_slashes().find(true)?;
    let destination = match place.enter() {
        Err(Errno::NOENT | Errno::NOTDIR) => Destination::Entry {
            parent: place.directory,
            name: place.name,
            slash: path.path.ends_with(b"/"),
        },
        entered => Destination::Directory(entered?),
    };
    let mut unpacker = Unpacker::new(destination, source_name, Trust::Host);
    sender.reply(Reply::Started).await?;
    while let Some(batch) = next_data(inbox).await? {
        unpacker.feed(&batch)?;
    }
    Ok(unpacker.finish()?)
}
