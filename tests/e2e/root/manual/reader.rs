//! Follows a page of the manual as a person would, with a terminal for each of its prompts.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::PathBuf,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use regex_lite::Regex;

use super::{
    page::{self, Step, Typed},
    transcript::Transcript,
};
use crate::{
    harness::{PASSWORD, TIMEOUT, Terminal, binary},
    root::rig::{Host, Machine},
};

/// They are large enough that nothing is wrapped or scrolls away.
const COLUMNS: u16 = 1000;
const ROWS: u16 = 300;
const PROMPT: &str = "the-next-command>";
const SHELL: [&str; 7] = [
    "setsid",
    "--ctty",
    "--wait",
    "bash",
    "--norc",
    "--noediting",
    "-i",
];
/// A command is left running once it shows one of these, if the page's output ends with that.
const STAYS_UP: [&str; 3] = ["Ctrl-C here stops it", "Ctrl-C ends it", "linked to"];

pub struct Reader {
    page: String,
    steps: VecDeque<Step>,
    terminals: BTreeMap<String, Terminal>,
    transcript: Transcript,
    /// Where files are saved, which by default is the home of the first laptop.
    folder: Option<PathBuf>,
    /// What it types when it is asked for a password.
    password: String,
    differences: Vec<String>,
}

impl Reader {
    pub fn of(page: &str) -> Self {
        let mut transcript = Transcript::default();
        let system = ". /etc/os-release; printf %s \"$ID $VERSION_ID\"";
        let system = Command::new("sh")
            .args(["-c", system])
            .output()
            .unwrap()
            .stdout;
        transcript.alias(&String::from_utf8(system).unwrap(), "debian 12");
        Self {
            page: page.to_owned(),
            steps: page::steps(page),
            terminals: BTreeMap::new(),
            transcript,
            folder: None,
            password: PASSWORD.to_owned(),
            differences: Vec::new(),
        }
    }

    /// The page has `shown` where this test's world has `real`.
    pub fn alias(&mut self, real: &str, shown: &str) {
        self.transcript.alias(real, shown);
    }

    pub fn use_password(&mut self, password: &str) {
        password.clone_into(&mut self.password);
    }

    pub fn save_in(&mut self, folder: PathBuf) {
        self.folder = Some(folder);
    }

    /// Opens a terminal in the home of `user`, on a machine that has this one's programs.
    pub fn open_laptop(&mut self, name: &str, machine: &Machine, user: &str) {
        let home = machine.path(user);
        fs::create_dir_all(&home).unwrap();
        self.alias(home.to_str().unwrap(), &format!("/home/{user}"));
        self.folder.get_or_insert(home.clone());
        let programs = binary("drover").parent().unwrap().display().to_string();
        let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
        let mut shell = machine.command(&SHELL);
        self.open(name, shell.env("HOME", home).env("PATH", path));
    }

    pub fn open_host(&mut self, name: &str, host: &Host) {
        self.open(name, host.command(&SHELL).env("HOME", "/root"));
    }

    fn open(&mut self, name: &str, shell: &mut Command) {
        shell
            .env("PS1", PROMPT)
            .env("PS2", "")
            .env("LANG", "C.UTF-8")
            .env("PAGER", "cat");
        let terminal = Terminal::start(shell, COLUMNS, ROWS);
        self.terminals.insert(name.to_owned(), terminal);
        self.wait(name, 0, "bash", |screen| screen.ends_with(PROMPT));
        self.prepare(name, "cd");
    }

    /// Runs a command that the page takes for granted.
    pub fn prepare(&mut self, terminal: &str, command: &str) {
        let start = self.press(terminal, &format!("{command} && echo it-wor''ked\r"));
        let screen = self.wait(terminal, start, command, |screen| screen.ends_with(PROMPT));
        assert!(screen.contains("it-worked"), "{screen}");
    }

    /// Does the same for a command that stays up.
    pub fn start(&mut self, terminal: &str, command: &str, ready: &str) {
        let start = self.press(terminal, &format!("{command}\r"));
        self.wait(terminal, start, command, |screen| screen.contains(ready));
    }

    /// Does all that comes before a heading.
    pub fn read_until(&mut self, heading: &str) {
        loop {
            match self.steps.pop_front().expect("the page has that heading") {
                Step::Heading(next) if next == heading => return,
                step => self.take(step),
            }
        }
    }

    /// Goes back to a heading, to do its steps again elsewhere.
    pub fn repeat(&mut self, heading: &str, terminal: &str) {
        let mut steps = page::steps(&self.page).into_iter();
        steps.find(|step| matches!(step, Step::Heading(it) if it == heading));
        while let Some(Step::Type(typed)) = steps.next() {
            self.run(&Typed {
                terminal: terminal.to_owned(),
                ..typed
            });
        }
    }

    /// Does the rest. What differed is reported only when the reader is dropped, all at once.
    pub fn finish(&mut self) {
        while let Some(step) = self.steps.pop_front() {
            self.take(step);
        }
    }

    /// What a text of the page stands for.
    pub fn real(&self, text: &str) -> String {
        self.transcript.real(text)
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Heading(_) => {}
            Step::Save { name, content } => {
                let path = self
                    .folder
                    .as_ref()
                    .unwrap()
                    .join(name.trim_start_matches("~/"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, self.real(&content)).unwrap();
            }
            Step::Type(typed) => self.run(&typed),
        }
    }

    /// Returns how much the terminal had shown before.
    fn press(&self, terminal: &str, keys: &str) -> usize {
        let terminal = &self.terminals[terminal];
        let start = terminal.shown().len();
        terminal.press(keys);
        start
    }

    /// Waits until what has been drawn since `start` is done, and returns that.
    fn wait(
        &self,
        terminal: &str,
        start: usize,
        command: &str,
        mut is_done: impl FnMut(&str) -> bool,
    ) -> String {
        let deadline = Instant::now() + TIMEOUT;
        let (mut drawn, mut screen) = (usize::MAX, String::new());
        loop {
            let shown = self.terminals[terminal].shown();
            if std::mem::replace(&mut drawn, shown.len()) != shown.len() {
                let [rows, columns] = [ROWS, COLUMNS].map(|size| size.try_into().unwrap());
                let mut parser = vt100::Parser::new(rows, columns, 0);
                parser.process(&shown.as_bytes()[start..]);
                screen = parser.screen().contents().trim_end().to_owned();
                if is_done(&screen) {
                    return screen;
                }
            }
            assert!(
                Instant::now() < deadline,
                "`{command}` is stuck at:\n{screen}"
            );
            sleep(Duration::from_millis(50));
        }
    }

    fn run(&mut self, typed: &Typed) {
        let Typed {
            terminal,
            command,
            output,
        } = typed;
        let start = self.press(terminal, &format!("{}\r", self.real(command)));
        // The terminal first echoes the command.
        let answer = |screen: &str| {
            let lines: Vec<&str> = screen.lines().skip(command.lines().count()).collect();
            lines
                .join("\n")
                .trim_end_matches(PROMPT)
                .trim_end()
                .to_owned()
        };
        let has_ended = |screen: &str| screen.ends_with(PROMPT);
        let mut answered = 0;
        for (cue, keys) in inputs(typed, &self.password) {
            let asks = |screen: &str| {
                screen.len() > answered && self.transcript.shown(screen).ends_with(&cue)
            };
            let screen = self.wait(terminal, start, command, |screen| {
                asks(screen) || has_ended(screen)
            });
            if !has_ended(&screen) {
                self.press(terminal, &keys);
            }
            answered = screen.len();
        }
        let last = output.last().map_or("", String::as_str);
        let ready = STAYS_UP.into_iter().find(|text| last.contains(text));
        let screen = self.wait(terminal, start, command, |screen| {
            has_ended(screen) || ready.is_some_and(|text| screen.contains(text))
        });
        let screen = answer(&screen);
        self.transcript.learn(output, &screen);
        if !self.transcript.agrees(output, &screen) {
            let shown = self.transcript.shown(&screen);
            self.differences
                .push(format!("{terminal}$ {command}\n{shown}"));
        }
    }
}

/// What the page shows to be typed while a command runs, each after the text that asks for it.
fn inputs(
    Typed {
        command, output, ..
    }: &Typed,
    password: &str,
) -> Vec<(String, String)> {
    let inner_prompt = Regex::new(r"^(\w+@\S+[#$]) (.*)").unwrap();
    let mut inputs = Vec::new();
    for (number, line) in output.iter().enumerate() {
        if line.ends_with("[y/N]") {
            inputs.push(("[y/N]".to_owned(), format!("{}\r", output[number + 1])));
        } else if line.to_lowercase().contains("password") && line.ends_with(':') {
            inputs.push((":".to_owned(), format!("{password}\r")));
        } else if command.starts_with("drover shell")
            && let Some(typed) = inner_prompt.captures(line)
        {
            inputs.push((typed[1].to_owned(), format!("{}\r", &typed[2])));
        }
    }
    inputs
}

impl Drop for Reader {
    fn drop(&mut self) {
        let report = format!(
            "{} differs from these:\n\n{}\n",
            self.page,
            self.differences.join("\n\n")
        );
        if std::thread::panicking() {
            eprintln!("{report}");
        } else {
            assert!(self.differences.is_empty(), "{report}");
            assert!(
                self.steps.is_empty(),
                "{} was not read to its end",
                self.page
            );
        }
    }
}
