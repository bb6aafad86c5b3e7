//! Loads this, as `nft` would. What is dropped fails at once in its sender, with `EPERM`.
//!
//! ```text
//! table ip staybox {
//!     chain output {
//!         type nat hook output priority -100; policy drop
//!         ip daddr 127.0.0.0/8 accept
//!         ip daddr SANDBOX accept
//!         ip protocol tcp redirect to :PORT
//!         ip protocol udp ip daddr NAME_SERVER udp dport 53 redirect to :PORT
//!     }
//! }
//! ```

use std::ffi::CStr;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;

use libc::{NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER, NFT_REG_1, NFT_REG_VERDICT};
use rustix::net::netlink::NETFILTER;

use super::netlink::{attribute, message, nested, request};

const TABLE: &CStr = c"staybox";
const CHAIN: &CStr = c"output";

// The attributes of <linux/netfilter/nf_tables.h>, less their prefix NFTA_. `libc` has none.
const TABLE_NAME: u16 = 1;
const CHAIN_TABLE: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_POLICY: u16 = 5;
const CHAIN_TYPE: u16 = 7;
const HOOK_HOOKNUM: u16 = 1;
const HOOK_PRIORITY: u16 = 2;
const RULE_TABLE: u16 = 1;
const RULE_CHAIN: u16 = 2;
const RULE_EXPRESSIONS: u16 = 4;
const LIST_ELEM: u16 = 1;
const EXPR_NAME: u16 = 1;
const EXPR_DATA: u16 = 2;
const PAYLOAD_DREG: u16 = 1;
const PAYLOAD_BASE: u16 = 2;
const PAYLOAD_OFFSET: u16 = 3;
const PAYLOAD_LEN: u16 = 4;
const CMP_SREG: u16 = 1;
const CMP_OP: u16 = 2;
const CMP_DATA: u16 = 3;
const IMMEDIATE_DREG: u16 = 1;
const IMMEDIATE_DATA: u16 = 2;
const DATA_VALUE: u16 = 1;
const DATA_VERDICT: u16 = 2;
const VERDICT_CODE: u16 = 1;
const REDIR_REG_PROTO_MIN: u16 = 1;

/// A header of a packet, and an offset in it.
struct Field(i32, i32);
const PROTOCOL: Field = Field(NFT_PAYLOAD_NETWORK_HEADER, 9);
const DESTINATION: Field = Field(NFT_PAYLOAD_NETWORK_HEADER, 16);
const DESTINATION_PORT: Field = Field(NFT_PAYLOAD_TRANSPORT_HEADER, 2);

pub fn install(sandbox: Ipv4Addr, name_server: SocketAddrV4, port: u16) -> io::Result<OwnedFd> {
    let hook = [
        number(HOOK_HOOKNUM, libc::NF_INET_LOCAL_OUT),
        number(HOOK_PRIORITY, libc::NF_IP_PRI_NAT_DST),
    ];
    let chain = [
        text(CHAIN_TABLE, TABLE),
        text(CHAIN_NAME, CHAIN),
        text(CHAIN_TYPE, c"nat"),
        nested(CHAIN_HOOK, &hook),
        number(CHAIN_POLICY, libc::NF_DROP),
    ];
    let batch = [
        batch_mark(libc::NFNL_MSG_BATCH_BEGIN),
        create(libc::NFT_MSG_NEWTABLE, &[text(TABLE_NAME, TABLE)]),
        create(libc::NFT_MSG_NEWCHAIN, &chain),
        rule(&[starts_with(DESTINATION, &[127]), accept()]),
        rule(&[starts_with(DESTINATION, &sandbox.octets()), accept()]),
        rule(&[starts_with(PROTOCOL, &[libc::IPPROTO_TCP as u8]), redirect(port)]),
        rule(&[
            starts_with(PROTOCOL, &[libc::IPPROTO_UDP as u8]),
            starts_with(DESTINATION, &name_server.ip().octets()),
            starts_with(DESTINATION_PORT, &name_server.port().to_be_bytes()),
            redirect(port),
        ]),
        batch_mark(libc::NFNL_MSG_BATCH_END),
    ];
    request(Some(NETFILTER), &batch)
}

fn batch_mark(kind: i32) -> Vec<u8> {
    // struct nfgenmsg: family, version, and the subsystem in two bytes.
    message(kind as u16, 0, &[vec![0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]])
}

fn create(kind: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16;
    let body = [vec![libc::NFPROTO_IPV4 as u8, 0, 0, 0], attributes.concat()];
    message(kind, libc::NLM_F_CREATE | libc::NLM_F_APPEND, &body)
}

fn rule(expressions: &[Vec<u8>]) -> Vec<u8> {
    let attributes =
        [text(RULE_TABLE, TABLE), text(RULE_CHAIN, CHAIN), nested(RULE_EXPRESSIONS, expressions)];
    create(libc::NFT_MSG_NEWRULE, &attributes)
}

fn starts_with(Field(header, offset): Field, value: &[u8]) -> Vec<u8> {
    let load = [
        number(PAYLOAD_DREG, NFT_REG_1),
        number(PAYLOAD_BASE, header),
        number(PAYLOAD_OFFSET, offset),
        number(PAYLOAD_LEN, value.len() as i32),
    ];
    let compare = [
        number(CMP_SREG, NFT_REG_1),
        number(CMP_OP, libc::NFT_CMP_EQ),
        nested(CMP_DATA, &[attribute(DATA_VALUE, value)]),
    ];
    [expression(c"payload", &load), expression(c"cmp", &compare)].concat()
}

fn accept() -> Vec<u8> {
    immediate(NFT_REG_VERDICT, nested(DATA_VERDICT, &[number(VERDICT_CODE, libc::NF_ACCEPT)]))
}

fn redirect(port: u16) -> Vec<u8> {
    let load = immediate(NFT_REG_1, attribute(DATA_VALUE, &port.to_be_bytes()));
    [load, expression(c"redir", &[number(REDIR_REG_PROTO_MIN, NFT_REG_1)])].concat()
}

fn immediate(register: i32, data: Vec<u8>) -> Vec<u8> {
    expression(c"immediate", &[number(IMMEDIATE_DREG, register), nested(IMMEDIATE_DATA, &[data])])
}

fn expression(name: &CStr, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(LIST_ELEM, &[text(EXPR_NAME, name), nested(EXPR_DATA, attributes)])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &CStr) -> Vec<u8> {
    attribute(kind, value.to_bytes_with_nul())
}
