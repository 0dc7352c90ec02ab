//! A web server on loopback whose every address gives the same page.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

/// Returns the page's address. The server ends with the test binary.
pub fn serve_page(html: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            // Browsers open connections that they never use, so each gets a thread.
            thread::spawn(move || {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .find(String::is_empty);
                let head = format!(
                    "content-type: text/html\r\ncontent-length: {}\r\nconnection: close",
                    html.len()
                );
                drop(write!(stream, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n{html}"));
            });
        }
    });
    url
}
