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
    super::talk::{self, Transcript},
    field::Field,
};
use crate::show::{
    self,
    chat::{Piece, Tone},
};

const SIDE_FROM_COLUMNS: u16 = 120;
const SIDE_COLUMNS: u16 = 38;
const INLINE_ROWS: u16 = 6;
const MAX_SIDE_NAMES_CHARS: usize = 200;

/// The fleet, and the jobs that await approval.
#[derive(Default)]
pub struct Side {
    lines: Vec<Line<'static>>,
    /// For where there is no room for those.
    brief: String,
}

pub struct View<'a> {
    pub known: &'a Transcript,
    pub side: &'a Side,
    pub field: &'a Field,
}

pub struct Screen {
    terminal: DefaultTerminal,
    inline: bool,
    /// A line each. Inline, only the one that is not yet whole.
    log: Vec<(Tone, String)>,
    is_midline: bool,
    /// How many rows it is scrolled back.
    back: usize,
}

impl Side {
    pub fn of(nodes: &[Node], pending: &[Job]) -> Self {
        let mut by_state: BTreeMap<NodeState, Vec<&str>> = BTreeMap::new();
        nodes
            .iter()
            .for_each(|node| by_state.entry(node.state()).or_default().push(&node.name));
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
                console::truncate_str(&inert_line(&fold_names(names)), MAX_SIDE_NAMES_CHARS, "…")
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
        brief.extend((!pending.is_empty()).then(|| format!("{} awaiting approval", pending.len())));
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

fn rows((tone, text): &(Tone, String), width: u16) -> Vec<Line<'static>> {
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
        let terminal = terminal.inspect_err(|_| drop(crossterm::terminal::disable_raw_mode()))?;
        show::hush(true);
        let screen = Self {
            terminal,
            inline,
            log: Vec::new(),
            is_midline: false,
            back: 0,
        };
        execute!(io::stdout(), EnableBracketedPaste).map(|()| screen)
    }

    pub fn add(&mut self, pieces: Vec<Piece>) -> io::Result<()> {
        for (tone, part) in pieces
            .iter()
            .flat_map(|Piece(tone, text)| text.split_inclusive('\n').map(move |part| (*tone, part)))
        {
            match self
                .log
                .last_mut()
                .filter(|(last, _)| self.is_midline && *last == tone)
            {
                Some((_, line)) => *line += part.trim_end_matches('\n'),
                None => self
                    .log
                    .push((tone, part.trim_end_matches('\n').to_owned())),
            }
            self.is_midline = !part.ends_with('\n');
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

    pub fn turn(&mut self, is_back: bool) {
        let page = usize::from(self.terminal.get_frame().area().height / 2);
        self.back = if is_back {
            self.back + page
        } else {
            self.back.saturating_sub(page)
        };
    }

    pub fn show_end(&mut self) {
        self.back = 0;
    }

    pub fn draw(&mut self, view: &View<'_>) -> io::Result<()> {
        let Self {
            terminal,
            inline,
            log,
            back,
            ..
        } = self;
        let drawn = terminal.draw(|frame| {
            let has_side = frame.area().width >= SIDE_FROM_COLUMNS && !*inline;
            let [main, side] = frame.area().layout(&Layout::horizontal([
                Constraint::Fill(1),
                Constraint::Length(if has_side { SIDE_COLUMNS } else { 0 }),
            ]));
            let block = Block::new()
                .borders(Borders::LEFT)
                .border_style(Style::new().dim())
                .padding(Padding::left(1));
            frame.render_widget(
                Paragraph::new(view.side.lines.clone())
                    .wrap(Wrap { trim: true })
                    .block(block),
                side,
            );
            let [past, state, field, facts] = main.layout(&Layout::vertical([
                Constraint::Fill(1),
                1.into(),
                1.into(),
                1.into(),
            ]));
            let height = usize::from(past.height);
            let mut shown: Vec<_> = log
                .iter()
                .rev()
                .flat_map(|line| rows(line, past.width).into_iter().rev())
                .take(*back + height)
                .collect();
            *back = shown.len().saturating_sub(height);
            shown.reverse();
            frame.render_widget(Paragraph::new(shown), past);
            frame.render_widget(view.state(*back > 0), state);
            frame.render_widget(view.facts(has_side), facts);
            view.draw_field(frame, field);
        });
        drawn.map(drop)
    }
}

impl View<'_> {
    fn state(&self, is_scrolled: bool) -> Line<'static> {
        let (tone, text) = match (
            &self.known.lost,
            self.known.question(),
            self.known.open_action(),
        ) {
            (Some(problem), ..) => (Tone::Bad, format!("Trying to reach the relay: {problem}")),
            _ if is_scrolled => (Tone::Soft, "There is more below; PgDn shows it".to_owned()),
            (_, Some((_, action)), _) => (Tone::Question, talk::choices(action).to_owned()),
            (.., Some((_, action))) => (
                Tone::Soft,
                format!("… {} {}", action.headline, action.phase),
            ),
            _ if let Some(plan) = self.known.head.as_ref().and_then(|head| head.plan.as_ref()) => {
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
                if self.known.is_answering() {
                    "… answering"
                } else {
                    ""
                }
                .to_owned(),
            ),
        };
        Line::styled(inert_line(&text), style(tone))
    }

    fn facts(&self, has_side: bool) -> Line<'static> {
        let head = self.known.head.clone().unwrap_or_default();
        let settings = head.settings.unwrap_or_default().describe();
        let tokens = head.input_tokens + head.output_tokens;
        let fleet = if has_side {
            String::new()
        } else {
            format!(" · {}", self.side.brief)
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
        drop(execute!(io::stdout(), DisableBracketedPaste));
        if self.inline {
            let top = self.terminal.get_frame().area().as_position();
            drop(self.terminal.draw(|frame| frame.set_cursor_position(top)));
            drop(crossterm::terminal::disable_raw_mode());
        } else {
            ratatui::restore();
        }
        show::hush(false);
    }
}
