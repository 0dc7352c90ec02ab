//! What the browser does outside a page's picture: pickers, the file chooser and the clipboard.
//! The viewer is told of each, and answers with a gesture.

use std::{convert::Infallible, sync::Arc, time::Duration};

use data_encoding::BASE64;
use drover_engine::FileChooser;
use drover_host::mutex::lock;
use drover_proto::{
    limits::MAX_FILE_BYTES,
    v1::{
        Problem,
        flow::Part,
        gesture::{Choice, FilePiece, Paste},
    },
};
use drover_streams::ResumableStream;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout},
};

use crate::{
    error::{Error, Result},
    state::DeviceState,
    tab::{ChooserInterception, ElementKey, File, FrameReader, Key, Page, Tab},
};

/// After a press, the page is watched for this long, since it may open a picker or copy once its
/// server has answered.
const WATCH_FOR: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);
/// With this a copied text fits in a frame.
const MAX_COPIED_BYTES: usize = 64 * 1024;
const MAX_FILES: usize = 100;
/// The viewer may have this many notices yet to take.
const MAX_UNDER_WAY: usize = 8;

pub struct Prompts<'a> {
    pub device: &'a DeviceState,
    pub stream: &'a ResumableStream,
    pressed_at: watch::Sender<Option<Instant>>,
    chooser_interception: std::sync::Mutex<Option<ChooserInterception>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<OpenPicker>,
    /// The viewer has been shown this many pickers. The last has this number.
    pickers: u64,
    /// The page has copied something this often.
    copies: u64,
    /// The pop-up that was last brought to the front opened at this time.
    followed_at: Option<Instant>,
    /// These are the files for the open chooser, as far as they have arrived.
    files: Vec<FilePiece>,
}

enum OpenPicker {
    /// A drop-down, or the picker of a date, a time or a colour.
    Field { field: Page, shown: Value },
    Files {
        page: Page,
        chooser: Box<dyn FileChooser>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PagePrompts {
    picker: Option<PagePicker>,
    has_copied: bool,
}

#[derive(Deserialize)]
struct PagePicker {
    #[serde(flatten)]
    field: ElementKey,
    shown: Value,
}

impl<'a> Prompts<'a> {
    pub fn new(device: &'a DeviceState, stream: &'a ResumableStream) -> Self {
        Self {
            device,
            stream,
            pressed_at: watch::Sender::default(),
            chooser_interception: std::sync::Mutex::default(),
            state: Mutex::default(),
        }
    }

    /// Makes a gesture that may open a picker, or copy something.
    pub async fn expect(
        &self,
        tab: &Arc<Tab>,
        gesture: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        {
            let mut held = lock(&self.chooser_interception);
            held.take_if(|held| held.0.id != tab.id);
            held.get_or_insert_with(|| ChooserInterception(tab.clone()))
                .hold();
        }
        let made = gesture.await;
        self.pressed_at.send_replace(Some(Instant::now()));
        made
    }

    pub async fn watch(&self) -> std::result::Result<Infallible, Problem> {
        let mut presses = self.pressed_at.subscribe();
        loop {
            self.stream.keeps_fewer_than(MAX_UNDER_WAY).await?;
            let is_recent = presses
                .borrow_and_update()
                .is_some_and(|at| at.elapsed() < WATCH_FOR);
            if !is_recent && self.state.lock().await.open.is_none() {
                // The sender lives as long as `self` does.
                let _ = presses.changed().await;
                continue;
            }
            // A page that is leaving or waits on a dialog has nothing open.
            if !matches!(timeout(LOOK_TIMEOUT, self.look()).await, Ok(Ok(()))) {
                self.close(&mut *self.state.lock().await);
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look(&self) -> Result<()> {
        let tab = self.device.browser.viewed_tab().await?;
        self.follow_pop_up(&tab).await?;
        let page = tab.page().await?;
        let mut state = self.state.lock().await;
        let (seen, answers) = page
            .read::<PagePrompts>(FrameReader::everywhere("lookForPrompts"), &[])
            .await?;
        let chooser = tab.notes().file_chooser.take();
        match (chooser, seen.picker, &state.open) {
            (Some(chooser), ..) => {
                let shown = json!({"kind": "file", "multiple": chooser.takes_several()});
                self.open(
                    &mut state,
                    OpenPicker::Files {
                        page: page.clone(),
                        chooser,
                    },
                    shown,
                );
            }
            (_, Some(picker), Some(OpenPicker::Field { shown, .. })) if *shown == picker.shown => {}
            (_, Some(PagePicker { field, shown }), _) => {
                let field = page.holder(&answers, &field)?;
                self.open(
                    &mut state,
                    OpenPicker::Field {
                        field,
                        shown: shown.clone(),
                    },
                    shown,
                );
            }
            (_, _, Some(OpenPicker::Files { page: asking, .. }))
                if asking.document == page.document => {}
            _ => self.close(&mut state),
        }
        if seen.has_copied {
            state.copies += 1;
            self.tell_copied(state.copies).await?;
        }
        Ok(())
    }

    /// A tab that the viewer's own press has opened comes to the front, as it does in any browser.
    async fn follow_pop_up(&self, opener: &Tab) -> Result<()> {
        let Some(asked_at) = opener
            .notes()
            .asked_for_tab_at
            .filter(|at| at.elapsed() < WATCH_FOR)
        else {
            return Ok(());
        };
        let followed_at = &mut self.state.lock().await.followed_at;
        let is_new = |tab: &Arc<Tab>| {
            // A browser tells of the request and of the tab by different ways, so either may be
            // first.
            let is_recent =
                tab.opened_at + WATCH_FOR > asked_at && Some(tab.opened_at) > *followed_at;
            tab.is_popup && is_recent && tab.id != opener.id && tab.store.is(&opener.store)
        };
        let Some(tab) = self.device.browser.tabs().into_iter().rfind(is_new) else {
            return Ok(());
        };
        *followed_at = Some(tab.opened_at);
        self.device.browser.select(&tab, false).await
    }

    fn open(&self, state: &mut State, open: OpenPicker, mut shown: Value) {
        state.pickers += 1;
        state.open = Some(open);
        state.files = Vec::new();
        lock(&self.device.secrets).mask(&mut shown);
        shown["number"] = state.pickers.into();
        self.tell(json!({"picker": shown}));
    }

    fn close(&self, state: &mut State) {
        state.files.clear();
        if state.open.take().is_some() {
            self.tell(json!({"picker": null}));
        }
    }

    /// A text that is too long, or has a secret in it, stays on the device, where it can still be
    /// pasted.
    async fn tell_copied(&self, number: u64) -> Result<()> {
        let text = Value::from(self.device.browser.clipboard_text().await?);
        let mut masked = text.clone();
        lock(&self.device.secrets).mask(&mut masked);
        let may_leave = masked == text
            && text
                .as_str()
                .is_some_and(|text| text.len() <= MAX_COPIED_BYTES);
        self.tell(json!({"copied": {"number": number, "text": may_leave.then_some(text)}}));
        Ok(())
    }

    pub async fn tell_missed(&self, cause: &str) -> std::result::Result<(), Problem> {
        self.stream.keeps_fewer_than(MAX_UNDER_WAY).await?;
        let mut cause = cause.into();
        lock(&self.device.secrets).mask(&mut cause);
        self.tell(json!({"missed": cause}));
        Ok(())
    }

    fn tell(&self, notice: Value) {
        self.stream.push(Part::Notice(notice.to_string()));
    }

    /// Pastes whichever is newer: what the page last copied, or the viewer's own text.
    pub async fn paste(&self, page: &Page, paste: Paste) -> Result<()> {
        if !page.tab.state().between_pages {
            self.look().await?;
        }
        let copies = self.state.lock().await.copies;
        if copies > paste.newer_than {
            page.press(&Key::read("Control+v")?).await
        } else {
            page.insert(&paste.text).await
        }
    }

    pub async fn take_file(&self, piece: FilePiece) -> Result<()> {
        let files = &mut self.state.lock().await.files;
        let size = files
            .iter()
            .chain([&piece])
            .map(|file| file.name.len() + file.data.len())
            .sum::<usize>();
        if size > MAX_FILE_BYTES || (piece.offset == 0 && files.len() >= MAX_FILES) {
            files.clear();
            return Err(Error::invalid(format!(
                "a page takes at most {MAX_FILES} files, of {} MiB in all",
                MAX_FILE_BYTES >> 20
            )));
        }
        match files.last_mut() {
            _ if piece.offset == 0 => files.push(piece),
            Some(file) if file.data.len() as u64 == piece.offset => {
                file.data = [&file.data[..], &piece.data].concat().into()
            }
            _ => {
                return Err(Error::invalid(
                    "a part of the file was lost; choose it again",
                ));
            }
        }
        Ok(())
    }

    pub async fn forget_files(&self) {
        if let Ok(mut state) = timeout(LOOK_TIMEOUT, self.state.lock()).await {
            state.files.clear();
        }
    }

    pub async fn answer(&self, page: &Page, choice: Choice) -> Result<()> {
        let mut state = self.state.lock().await;
        let files = std::mem::take(&mut state.files);
        let is_current = choice.picker == state.pickers;
        let Some(open) = state.open.take_if(|_| is_current) else {
            return choice.value.map_or(Ok(()), |_| {
                Err(Error::invalid(
                    "the page has closed that picker; open it again",
                ))
            });
        };
        self.tell(json!({"picker": null}));
        match open {
            OpenPicker::Files { page, chooser } => {
                page.tab
                    .answer_chooser(&*chooser, &whole_files(files, choice.value)?)
                    .await
            }
            OpenPicker::Field { field, .. } => {
                // The browser's own picker is open too, though no picture shows it. This key goes
                // to that alone.
                if field.call("isPickerOpen", &[]).await? {
                    page.press(&Key::read("Escape")?).await?;
                }
                let Some(value) = choice.value else {
                    return Ok(());
                };
                match field.call("answerPicker", &[value.into()]).await {
                    Err(Error::Dialog(_)) => Ok(()),
                    answered => answered,
                }
            }
        }
    }
}

/// The viewer says how many files and bytes it has sent, so that the page never gets a part of
/// them.
fn whole_files(files: Vec<FilePiece>, sent: Option<String>) -> Result<Vec<File>> {
    let Some(sent) = sent else {
        return Ok(Vec::new());
    };
    let bytes: usize = files.iter().map(|file| file.data.len()).sum();
    if sent != format!("{} {bytes}", files.len()) {
        return Err(Error::invalid(
            "a part of the files was lost, so the page got none; choose them again",
        ));
    }
    let whole = |file: FilePiece| File {
        name: file.name,
        data: BASE64.encode(&file.data),
        mime_type: file.media_type,
    };
    Ok(files.into_iter().map(whole).collect())
}
