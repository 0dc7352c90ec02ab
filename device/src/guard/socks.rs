//! The server's side of SOCKS5 (RFC 1928), as far as browsers use it.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use url::Host;

use super::Target;

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const SUCCEEDED: u8 = 0;
const FAILED: u8 = 1;

/// Answers the greeting, and returns where the client wants to go.
pub async fn read_request(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<Target> {
    let [VERSION, count] = read_array(client).await? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    if !read_bytes(client, count)
        .await?
        .contains(&NO_AUTHENTICATION)
    {
        return Err(io::ErrorKind::Unsupported.into());
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    let host = match read_array(client).await? {
        [VERSION, CONNECT, _, IPV4] => Host::Ipv4(read_array::<4>(client).await?.into()),
        [VERSION, CONNECT, _, IPV6] => Host::Ipv6(read_array::<16>(client).await?.into()),
        [VERSION, CONNECT, _, NAME] => {
            let length = client.read_u8().await?;
            let name =
                String::from_utf8(read_bytes(client, length).await?).map_err(io::Error::other)?;
            super::parse_host(&name).map_err(io::Error::other)?
        }
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };
    Ok(Target {
        host,
        port: client.read_u16().await?,
    })
}

pub async fn reply(client: &mut (impl AsyncWrite + Unpin), is_connected: bool) -> io::Result<()> {
    let status = if is_connected { SUCCEEDED } else { FAILED };
    // The zeros stand for the address and port from which the proxy has dialled, which no browser
    // reads.
    client
        .write_all(&[VERSION, status, 0, IPV4, 0, 0, 0, 0, 0, 0])
        .await
}

async fn read_array<const N: usize>(client: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn read_bytes(client: &mut (impl AsyncRead + Unpin), count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(bytes: &[&[u8]]) -> Option<String> {
        let bytes = bytes.concat();
        let mut client = tokio::io::join(&bytes[..], tokio::io::sink());
        read_request(&mut client)
            .await
            .ok()
            .map(|target| target.to_string())
    }

    #[tokio::test]
    async fn only_a_whole_request_to_connect_is_taken() {
        let greeting: &[u8] = &[5, 1, 0];
        assert_eq!(
            read(&[greeting, &[5, 1, 0, 1, 127, 0, 0, 1, 0, 80]])
                .await
                .unwrap(),
            "127.0.0.1:80"
        );
        assert_eq!(
            read(&[greeting, &[5, 1, 0, 3, 3], b"::1", &[1, 187]])
                .await
                .unwrap(),
            "[::1]:443"
        );
        assert_eq!(
            read(&[greeting, &[5, 1, 0, 3, 6], b"A.Test", &[0, 80]])
                .await
                .unwrap(),
            "a.test:80"
        );
        assert_eq!(
            read(&[greeting, &[5, 1, 0, 3, 4], b"a\r\nb", &[0, 80]]).await,
            None
        );
        assert_eq!(
            read(&[greeting, &[5, 3, 0, 1, 127, 0, 0, 1, 0, 80]]).await,
            None,
            "UDP"
        );
        assert_eq!(read(&[greeting, &[5, 1, 0, 1, 127]]).await, None);
        assert_eq!(read(&[b"GET / HTTP/1.1\r\n\r\n"]).await, None);
    }
}
