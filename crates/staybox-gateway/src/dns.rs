//! Reads the sandbox's DNS queries, and writes the replies. Pure: no query is ever passed on.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, Question, RCODE, ResourceRecord, TYPE};

use crate::error::Error;

const HEADER: usize = 12;
/// A header, the longest name, a type and a class.
pub const MAX_QUERY: usize = HEADER + 255 + 4;
const TTL_SECONDS: u32 = 60;

pub struct Query {
    id: u16,
    /// `None` unless the query is one standard question.
    question: Option<Question<'static>>,
}

impl Query {
    /// `None` for what is not a query at all, and deserves no reply.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes[..bytes.len().min(MAX_QUERY)].to_vec();
        let header = bytes.first_chunk_mut::<HEADER>()?;
        let (id, is_reply) = (u16::from_be_bytes([header[0], header[1]]), header[2] & 0x80 != 0);
        // No record that comes with a question matters here, so the parser is not shown any.
        header[6..].fill(0);
        let question = Packet::parse(&bytes)
            .ok()
            .filter(|packet| {
                packet.opcode() == OPCODE::StandardQuery && packet.questions.len() == 1
            })
            .and_then(|mut packet| packet.questions.pop());
        (!is_reply).then(|| Self { id, question: question.map(Question::into_owned) })
    }

    /// The labels of the name, if the query asks for its addresses.
    pub fn labels(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let question = self.question.as_ref()?;
        let asks = [TYPE::A, TYPE::AAAA].map(Into::into).contains(&question.qtype);
        asks.then(|| question.qname.as_bytes())
    }

    /// The reply, given what came of looking the name up, if it was.
    pub fn reply(self, found: Option<Result<Ipv4Addr, Error>>) -> Option<Vec<u8>> {
        let mut packet = Packet::new_reply(self.id);
        packet.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        *packet.rcode_mut() = match (&self.question, found) {
            (None, _) => RCODE::FormatError,
            (Some(question), Some(Ok(address))) if question.qtype == TYPE::A.into() => {
                let (name, data) = (question.qname.clone(), RData::A(address.into()));
                packet.answers.push(ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, data));
                RCODE::NoError
            }
            (_, None | Some(Ok(_))) => RCODE::NoError,
            // Not `Refused`, which clients take for a passing fault: they retry, or wait.
            (_, Some(Err(Error::Refused | Error::NoSuchHost))) => RCODE::NameError,
            (_, Some(Err(Error::Io(_)))) => RCODE::ServerFailure,
        };
        packet.questions.extend(self.question);
        packet.build_bytes_vec_compressed().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::host::HostName;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);

    /// As `dig` sends it, with an EDNS record.
    fn query(kind: u8) -> Vec<u8> {
        let header = b"\x12\x34\x01\x20\0\x01\0\0\0\0\0\x01";
        let edns = b"\0\0\x29\x04\xd0\0\0\0\0\0\0";
        [&header[..], b"\x07Example\x03com\0", &[0, kind, 0, 1], edns].concat()
    }

    fn outcome(query: &[u8], found: Option<Result<Ipv4Addr, Error>>) -> (RCODE, usize) {
        let reply = Query::parse(query).unwrap().reply(found).unwrap();
        let reply = Packet::parse(&reply).unwrap();
        assert_eq!(reply.id(), 0x1234);
        (reply.rcode(), reply.answers.len())
    }

    #[test]
    fn the_reply_repeats_the_question_as_it_was_spelt() {
        let query = Query::parse(&query(1)).unwrap();
        assert_eq!(HostName::from_labels(query.labels().unwrap()), HostName::new("example.com"));
        let expected = b"\x12\x34\x81\x80\0\x01\0\x01\0\0\0\0\x07Example\x03com\0\0\x01\0\x01\
            \xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc6\x13\0\x01";
        assert_eq!(query.reply(Some(Ok(ADDRESS))).unwrap(), expected);
    }

    #[test]
    fn other_kinds_of_record_are_empty() {
        assert_eq!(outcome(&query(28), Some(Ok(ADDRESS))), (RCODE::NoError, 0));
        for kind in [12, 15, 16, 33, 65, 255] {
            assert!(Query::parse(&query(kind)).unwrap().labels().is_none());
            assert_eq!(outcome(&query(kind), None), (RCODE::NoError, 0));
        }
    }

    #[test]
    fn only_a_fault_invites_another_try() {
        let code = |error| outcome(&query(1), Some(Err(error))).0;
        assert_eq!(code(Error::Refused), RCODE::NameError);
        assert_eq!(code(Error::NoSuchHost), RCODE::NameError);
        assert_eq!(code(std::io::Error::other("down").into()), RCODE::ServerFailure);
    }

    #[test]
    fn a_broken_query_is_told_so() {
        let pointer_loop = [&query(1)[..HEADER], b"\x01a\xc0\x0c\0\x01\0\x01"].concat();
        for broken in [&query(1)[..20], &pointer_loop] {
            assert_eq!(outcome(broken, None), (RCODE::FormatError, 0));
        }
        assert!(Query::parse(&query(1)[..HEADER - 1]).is_none());
    }

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_bytes_get_a_small_reply_or_none(
            changes in vec((0..40_usize, any::<u8>()), 0..6),
            tail in vec(any::<u8>(), 0..400),
        ) {
            let mut bytes = [query(1), tail].concat();
            for (index, byte) in changes {
                bytes[index] = byte;
            }
            if let Some(query) = Query::parse(&bytes) {
                let found = query.labels().and_then(HostName::from_labels).map(|_| Ok(ADDRESS));
                prop_assert!(query.reply(found).unwrap().len() <= 512);
            }
        }
    }
}
