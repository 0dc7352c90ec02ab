//! A contact sheet: every device's screenshot in one picture, each under its name.

use std::{convert::Infallible, io::Cursor};

use drover_proto::v1::NodeResult;
use embedded_graphics::{
    Drawable, Pixel,
    mono_font::{MonoTextStyle, iso_8859_1::FONT_10X20},
    pixelcolor::BinaryColor,
    prelude::{DrawTarget, OriginDimensions, Point, Size},
    text::{Baseline, Text},
};
use image::{ImageFormat, ImageResult, Rgb, RgbImage, imageops};

use super::verdict;
use crate::job::board::outcome;

const TILE: (u32, u32) = (480, 400);
const GAP: u32 = 16;
const LINE: u32 = 24;
const CHARS_IN_LINE: usize = (TILE.0 / FONT_10X20.character_size.width) as usize;
/// The sheet says how many more there were.
const MAX_TILES: usize = 100;
const PAPER: Rgb<u8> = Rgb([30, 41, 59]);
const INK: Rgb<u8> = Rgb([255, 255, 255]);
const ALARM: Rgb<u8> = Rgb([252, 129, 129]);

struct Pen<'a>(&'a mut RgbImage, Rgb<u8>);

impl OriginDimensions for Pen<'_> {
    fn size(&self) -> Size {
        Size::new(self.0.width(), self.0.height())
    }
}

impl DrawTarget for Pen<'_> {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(point, _) in pixels {
            self.0
                .get_pixel_mut_checked(point.x as u32, point.y as u32)
                .into_iter()
                .for_each(|pixel| *pixel = self.1);
        }
        Ok(())
    }
}

fn write(sheet: &mut RgbImage, text: &str, (x, y): (u32, u32), ink: Rgb<u8>, lines: u32) {
    let chars: Vec<char> = text.chars().collect();
    for (row, line) in (0..lines).zip(chars.chunks(CHARS_IN_LINE)) {
        let line = String::from_iter(line);
        let corner = Point::new(x as i32, (y + row * LINE) as i32);
        let style = MonoTextStyle::new(&FONT_10X20, BinaryColor::On);
        let Ok(_) =
            Text::with_baseline(&line, corner, style, Baseline::Top).draw(&mut Pen(sheet, ink));
    }
}

/// As a PNG. A device that gave no picture has a tile too, which says why.
pub fn draw(results: &[&NodeResult]) -> ImageResult<Vec<u8>> {
    let (shown, rest) = results.split_at(results.len().min(MAX_TILES));
    let columns = (shown.len() as f64).sqrt().ceil().max(1.0) as u32;
    let rows = (shown.len() as u32).div_ceil(columns);
    let pitch = (TILE.0 + GAP, TILE.1 + LINE + GAP);
    let footer = if rest.is_empty() { 0 } else { LINE };
    let mut sheet = RgbImage::from_pixel(
        GAP + columns * pitch.0,
        GAP + rows * pitch.1 + footer,
        PAPER,
    );
    for (index, result) in (0..).zip(shown) {
        let x = GAP + index % columns * pitch.0;
        let y = GAP + index / columns * pitch.1;
        let attachment = result
            .report
            .as_ref()
            .and_then(|report| report.attachment.as_ref());
        match attachment.and_then(|attachment| image::load_from_memory(&attachment.data).ok()) {
            Some(picture) => {
                write(
                    &mut sheet,
                    &format!("{}  {}x{}", result.node, picture.width(), picture.height()),
                    (x, y),
                    INK,
                    1,
                );
                imageops::replace(
                    &mut sheet,
                    &picture.thumbnail(TILE.0, TILE.1).to_rgb8(),
                    x.into(),
                    (y + LINE).into(),
                );
            }
            None => {
                let why = if outcome(result).is_success() {
                    "its picture cannot be read".to_owned()
                } else {
                    verdict(result)
                };
                write(&mut sheet, &result.node, (x, y), ALARM, 1);
                write(&mut sheet, &why, (x, y + 2 * LINE), INK, TILE.1 / LINE - 1);
            }
        }
    }
    write(
        &mut sheet,
        &format!("and {} more", rest.len()),
        (GAP, GAP + rows * pitch.1),
        ALARM,
        footer / LINE,
    );
    let mut png = Cursor::new(Vec::new());
    sheet
        .write_to(&mut png, ImageFormat::Png)
        .map(|()| png.into_inner())
}
