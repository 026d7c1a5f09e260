//! Socket addresses as system calls carry them, and what kind of place each is.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;
use rustix::net::sockopt::socket_domain;

use crate::confine::caller::{Reply, checked};

/// The loopback interface has this index in every network namespace.
pub(super) const LOOPBACK_INDEX: libc::c_int = 1;

/// A socket address, read as the kernel will read it for a socket of that family.
pub(super) enum Address<'a> {
    Internet(SocketAddr),
    Named(&'a OsStr),
    Abstract(&'a [u8]),
    /// It names nobody, or the kernel.
    Nobody,
}

impl<'a> Address<'a> {
    pub(super) fn read(socket: &OwnedFd, bytes: &'a [u8]) -> Result<Self> {
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let family = AddressFamily::from_raw(u16::from_ne_bytes(*family));
        let internet = |at: usize, length: usize| {
            let ip = rest.get(at..at + length).ok_or(Errno::INVAL)?;
            let ip = <[u8; 4]>::try_from(ip).map(IpAddr::from).or_else(|_| {
                <[u8; 16]>::try_from(ip).map(IpAddr::from).map_err(|_| Errno::INVAL)
            })?;
            let port = u16::from_be_bytes([rest[0], rest[1]]);
            Ok(Self::Internet(SocketAddr::new(ip.to_canonical(), port)))
        };
        match family {
            AddressFamily::UNSPEC => Ok(Self::Nobody),
            _ if family != socket_domain(socket)? => Err(Errno::AFNOSUPPORT),
            AddressFamily::INET => internet(2, 4),
            AddressFamily::INET6 => internet(6, 16),
            AddressFamily::UNIX => Ok(match rest {
                [] => Self::Nobody,
                [0, name @ ..] => Self::Abstract(name),
                path => Self::Named(OsStr::from_bytes(
                    &path[..memchr::memchr(0, path).unwrap_or(path.len())],
                )),
            }),
            AddressFamily::NETLINK => Ok(Self::Nobody),
            _ => Err(Errno::ACCESS),
        }
    }
}

/// `address` as a socket of `family` takes it, if one can reach it.
pub(super) fn encode(family: AddressFamily, address: SocketAddr) -> Option<Vec<u8>> {
    let (start, port) = (family.as_raw().to_ne_bytes(), address.port().to_be_bytes());
    let ip = match (family, address.ip()) {
        (AddressFamily::INET, IpAddr::V4(ip)) => {
            return Some([&start[..], &port, &ip.octets(), &[0; 8]].concat());
        }
        (AddressFamily::INET6, IpAddr::V4(ip)) => ip.to_ipv6_mapped(),
        (AddressFamily::INET6, IpAddr::V6(ip)) => ip,
        _ => return None,
    };
    Some([&start[..], &port, &[0; 4], &ip.octets(), &[0; 4]].concat())
}

/// An address that the kernel has given, with IPv4 written as such.
pub(super) fn canonical(address: rustix::net::SocketAddrAny) -> Result<SocketAddr> {
    let address = SocketAddr::try_from(address)?;
    Ok((address.ip().to_canonical(), address.port()).into())
}

/// Where the kernel sends what is meant for `to`: "every address" is loopback.
pub(super) fn as_routed(to: SocketAddr) -> SocketAddr {
    match to.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, to.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, to.port()).into(),
        _ => to,
    }
}

/// How a card names an address. Loopback has one name.
pub(in crate::confine) fn host_of(to: SocketAddr) -> String {
    match as_routed(to).ip() {
        IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST) => "localhost".to_owned(),
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

/// Whether an address is this machine's own, or of the kind that a cloud's metadata service has.
pub(super) fn is_local(ip: IpAddr) -> bool {
    let has_it = |interface: nix::ifaddrs::InterfaceAddress| {
        interface.address.is_some_and(|address| {
            address.as_sockaddr_in().is_some_and(|own| own.ip() == ip)
                || address.as_sockaddr_in6().is_some_and(|own| own.ip() == ip)
        })
    };
    match ip {
        _ if ip.is_loopback() || ip.is_unspecified() => true,
        IpAddr::V4(ip) if ip.is_link_local() => true,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => true,
        _ => nix::ifaddrs::getifaddrs().map_or(true, |mut all| all.any(has_it)),
    }
}

type SocketCall = unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32;

pub(super) fn call_with(call: SocketCall, socket: &OwnedFd, address: &[u8]) -> Result<Reply> {
    // SAFETY: the kernel reads as many bytes as `address` has.
    let result = unsafe { call(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) };
    checked(result).map(|_| Reply::Done)
}

/// Once set, this takes a capability to change.
pub(super) fn keep_to_loopback(socket: &OwnedFd) -> Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX);
    let (mut index, mut length) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let (socket, place) = (socket.as_raw_fd(), (&raw mut index).cast());
    // SAFETY: the kernel writes one number, and its length.
    checked(unsafe { libc::getsockopt(socket, level, option, place, &raw mut length) })?;
    if index != LOOPBACK_INDEX {
        let loopback = std::ptr::from_ref(&LOOPBACK_INDEX).cast();
        // SAFETY: the kernel reads one number.
        checked(unsafe { libc::setsockopt(socket, level, option, loopback, length) })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_link_are_local() {
        for address in ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::1", "fe80::1", "169.254.0.1"] {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
        assert!(!is_local(Ipv4Addr::new(203, 0, 113, 9).into()));
    }
}
