//! What `chat` draws.

use std::{collections::BTreeMap, io};

use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
};
use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert_line,
    v1::{Job, Node, NodeState},
};
use ratatui::{
    DefaultTerminal, Frame, TerminalOptions, Viewport,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::Line,
    widgets::{Block, Borders, Padding, Paragraph, Widget, Wrap},
};

use super::{
    super::conversation::{self, Transcript},
    field::Field,
};
use crate::show::{
    self,
    chat::{Piece, Tone},
};

const SIDEBAR_FROM_COLUMNS: u16 = 120;
const SIDEBAR_COLUMNS: u16 = 38;
const INLINE_ROWS: u16 = 6;
const MAX_SIDEBAR_NAMES_CHARS: usize = 200;

/// The fleet, and the jobs that await approval.
#[derive(Default)]
pub struct Sidebar {
    lines: Vec<Line<'static>>,
    /// This stands in for the lines where there is no room for them.
    brief: String,
}

pub struct View<'a> {
    pub transcript: &'a Transcript,
    pub sidebar: &'a Sidebar,
    pub field: &'a Field,
}

pub struct Screen {
    terminal: DefaultTerminal,
    inline: bool,
    /// Each piece is one line. Inline, only the line that is not yet whole is kept.
    log: Vec<Piece>,
    is_midline: bool,
    /// How many rows it is scrolled back.
    scrolled_back: usize,
}

impl Sidebar {
    pub fn of(nodes: &[Node], pending: &[Job]) -> Self {
        let mut by_state: BTreeMap<NodeState, Vec<&str>> = BTreeMap::new();
        for node in nodes {
            by_state.entry(node.state()).or_default().push(&node.name);
        }
        let mut lines = vec![Line::from("Fleet").bold()];
        let mut brief = Vec::new();
        for (state, names) in by_state {
            let tone = match state {
                NodeState::Ready => Tone::Good,
                NodeState::Offline => Tone::Bad,
                _ => Tone::Question,
            };
            brief.push(format!("{} {}", names.len(), state.name()));
            lines.push(Line::styled(
                format!("{} {}", names.len(), state.name()),
                style(tone),
            ));
            lines.push(
                console::truncate_str(
                    &inert_line(&fold_names(names)),
                    MAX_SIDEBAR_NAMES_CHARS,
                    "…",
                )
                .into_owned()
                .into(),
            );
        }
        lines.extend([Line::default(), Line::from("Awaiting approval").bold()]);
        for job in pending {
            lines.push(Line::styled(inert_line(&job.id), style(Tone::Question)));
            lines.push(inert_line(&format!("{}: {:.60}", job.operator, job.summary)).into());
        }
        lines.push(
            Line::from(if pending.is_empty() {
                "nothing"
            } else {
                "`drover approve ID` shows one"
            })
            .dim(),
        );
        if !pending.is_empty() {
            brief.push(format!("{} awaiting approval", pending.len()));
        }
        Self {
            lines,
            brief: brief.join(", "),
        }
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Answer | Tone::Plain => Style::new(),
        Tone::Person => Style::new().bold(),
        Tone::Soft => Style::new().dim(),
        Tone::Good => Style::new().green(),
        Tone::Bad => Style::new().red(),
        Tone::Question => Style::new().yellow().bold(),
    }
}

/// Wraps one line into rows.
fn rows(Piece { tone, text }: &Piece, width: u16) -> Vec<Line<'static>> {
    let options =
        textwrap::Options::new(width.max(8).into()).subsequent_indent(if text.starts_with("  │") {
            "  │ "
        } else {
            ""
        });
    textwrap::wrap(&text.replace('\t', "    "), options)
        .into_iter()
        .map(|row| Line::styled(row.into_owned(), style(*tone)))
        .collect()
}

impl Screen {
    pub fn open(inline: bool) -> io::Result<Self> {
        let terminal = match inline {
            true => ratatui::try_init_with_options(TerminalOptions {
                viewport: Viewport::Inline(INLINE_ROWS),
            }),
            false => ratatui::try_init(),
        };
        if terminal.is_err() {
            // The error that matters is the first one.
            let _ = crossterm::terminal::disable_raw_mode();
        }
        let terminal = terminal?;
        show::silence_notes(true);
        let screen = Self {
            terminal,
            inline,
            log: Vec::new(),
            is_midline: false,
            scrolled_back: 0,
        };
        execute!(io::stdout(), EnableBracketedPaste).map(|()| screen)
    }

    pub fn add(&mut self, pieces: Vec<Piece>) -> io::Result<()> {
        for Piece { tone, text } in pieces {
            for part in text.split_inclusive('\n') {
                let text = part.trim_end_matches('\n');
                match self.log.last_mut() {
                    Some(last) if self.is_midline && last.tone == tone => last.text += text,
                    _ => self.log.push(Piece {
                        tone,
                        text: text.to_owned(),
                    }),
                }
                self.is_midline = !part.ends_with('\n');
            }
        }
        if self.inline {
            let whole = self.log.len() - usize::from(self.is_midline);
            let width = self.terminal.size()?.width;
            let rows: Vec<Line<'_>> = self
                .log
                .drain(..whole)
                .flat_map(|line| rows(&line, width))
                .collect();
            for some in rows.chunks(100) {
                self.terminal.insert_before(some.len() as u16, |buffer| {
                    Paragraph::new(some.to_vec()).render(buffer.area, buffer)
                })?;
            }
        }
        Ok(())
    }

    pub fn scroll_page(&mut self, is_back: bool) {
        let page = usize::from(self.terminal.get_frame().area().height / 2);
        self.scrolled_back = if is_back {
            self.scrolled_back + page
        } else {
            self.scrolled_back.saturating_sub(page)
        };
    }

    pub fn show_end(&mut self) {
        self.scrolled_back = 0;
    }

    pub fn draw(&mut self, view: &View<'_>) -> io::Result<()> {
        let Self {
            terminal,
            inline,
            log,
            scrolled_back,
            ..
        } = self;
        terminal.draw(|frame| {
            let has_sidebar = frame.area().width >= SIDEBAR_FROM_COLUMNS && !*inline;
            let [main, sidebar] = frame.area().layout(&Layout::horizontal([
                Constraint::Fill(1),
                Constraint::Length(if has_sidebar { SIDEBAR_COLUMNS } else { 0 }),
            ]));
            let block = Block::new()
                .borders(Borders::LEFT)
                .border_style(Style::new().dim())
                .padding(Padding::left(1));
            frame.render_widget(
                Paragraph::new(view.sidebar.lines.clone())
                    .wrap(Wrap { trim: true })
                    .block(block),
                sidebar,
            );
            let [history, state, field, facts] = main.layout(&Layout::vertical([
                Constraint::Fill(1),
                1.into(),
                1.into(),
                1.into(),
            ]));
            let height = usize::from(history.height);
            let mut shown: Vec<_> = log
                .iter()
                .rev()
                .flat_map(|line| rows(line, history.width).into_iter().rev())
                .take(*scrolled_back + height)
                .collect();
            *scrolled_back = shown.len().saturating_sub(height);
            shown.reverse();
            frame.render_widget(Paragraph::new(shown), history);
            frame.render_widget(view.state(*scrolled_back > 0), state);
            frame.render_widget(view.facts(has_sidebar), facts);
            view.draw_field(frame, field);
        })?;
        Ok(())
    }
}

impl View<'_> {
    fn state(&self, is_scrolled: bool) -> Line<'static> {
        let (tone, text) = match (
            &self.transcript.lost,
            self.transcript.question(),
            self.transcript.open_action(),
        ) {
            (Some(problem), ..) => (Tone::Bad, format!("Trying to reach the relay: {problem}")),
            _ if is_scrolled => (Tone::Soft, "There is more below; PgDn shows it".to_owned()),
            (_, Some((_, action)), _) => (Tone::Question, conversation::choices(action).to_owned()),
            (.., Some((_, action))) => (
                Tone::Soft,
                format!("… {} {}", action.headline, action.phase),
            ),
            _ if let Some(plan) = self
                .transcript
                .head
                .as_ref()
                .and_then(|head| head.plan.as_ref()) =>
            {
                let left = plan.steps_left.len();
                (
                    Tone::Question,
                    format!(
                        "Live plan, steps left: {left} (/withdraw ends it) · {}",
                        plan.headline
                    ),
                )
            }
            _ => (
                Tone::Soft,
                if self.transcript.is_answering() {
                    "… answering"
                } else {
                    ""
                }
                .to_owned(),
            ),
        };
        Line::styled(inert_line(&text), style(tone))
    }

    fn facts(&self, has_sidebar: bool) -> Line<'static> {
        let head = self.transcript.head.clone().unwrap_or_default();
        let settings = head.settings.unwrap_or_default().describe();
        let tokens = head.input_tokens + head.output_tokens;
        let fleet = if has_sidebar {
            String::new()
        } else {
            format!(" · {}", self.sidebar.brief)
        };
        let facts = format!(
            " {:.24} · {} · {settings}{fleet} · {tokens} tokens ",
            head.selector, head.provider
        );
        Line::from(inert_line(&facts)).reversed()
    }

    fn draw_field(&self, frame: &mut Frame<'_>, area: Rect) {
        let [before, after] = self.field.shown();
        // No terminal is wider than this, and a column is counted in 16 bits.
        let before = format!(
            "> {}",
            &before[before.floor_char_boundary(before.len().saturating_sub(4000))..]
        );
        let cursor = Line::from(before.as_str()).width() as u16;
        let hidden = cursor.saturating_sub(area.width.saturating_sub(1));
        frame.render_widget(Paragraph::new(before + &after).scroll((0, hidden)), area);
        frame.set_cursor_position((area.x + cursor - hidden, area.y));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal has gone, and then there is nothing to restore.
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        if self.inline {
            let top = self.terminal.get_frame().area().as_position();
            let _ = self.terminal.draw(|frame| frame.set_cursor_position(top));
            let _ = crossterm::terminal::disable_raw_mode();
        } else {
            ratatui::restore();
        }
        show::silence_notes(false);
    }
}
