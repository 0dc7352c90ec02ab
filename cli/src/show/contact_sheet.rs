//! A contact sheet: every device's screenshot in one picture, each under its name.

use std::{convert::Infallible, io::Cursor};

use drover_proto::v1::NodeResult;
use drover_render::board::outcome;
use embedded_graphics::{
    Drawable, Pixel,
    mono_font::{MonoTextStyle, iso_8859_1::FONT_10X20},
    pixelcolor::BinaryColor,
    prelude::{DrawTarget, OriginDimensions, Point, Size},
    text::{Baseline, Text},
};
use image::{ImageFormat, ImageResult, Rgb, RgbImage, imageops};

use super::verdict;

const TILE_WIDTH: u32 = 480;
const TILE_HEIGHT: u32 = 400;
const GAP: u32 = 16;
const LINE_HEIGHT: u32 = 24;
const CHARS_IN_LINE: usize = (TILE_WIDTH / FONT_10X20.character_size.width) as usize;
/// The sheet says how many more there were.
const MAX_TILES: usize = 100;
const BACKGROUND: Rgb<u8> = Rgb([30, 41, 59]);
const TEXT_COLOUR: Rgb<u8> = Rgb([255, 255, 255]);
const ERROR_COLOUR: Rgb<u8> = Rgb([252, 129, 129]);

/// Lets `embedded_graphics` draw text on an image, in one colour.
struct Canvas<'a> {
    image: &'a mut RgbImage,
    colour: Rgb<u8>,
}

/// The top left corner of something, in pixels.
#[derive(Clone, Copy)]
struct Corner {
    x: u32,
    y: u32,
}

impl OriginDimensions for Canvas<'_> {
    fn size(&self) -> Size {
        Size::new(self.image.width(), self.image.height())
    }
}

impl DrawTarget for Canvas<'_> {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(point, _) in pixels {
            if let Some(pixel) = self
                .image
                .get_pixel_mut_checked(point.x as u32, point.y as u32)
            {
                *pixel = self.colour;
            }
        }
        Ok(())
    }
}

/// Writes text as wide as a tile, and leaves out what does not fit in `max_lines`.
fn write(image: &mut RgbImage, text: &str, corner: Corner, colour: Rgb<u8>, max_lines: u32) {
    let chars: Vec<char> = text.chars().collect();
    let style = MonoTextStyle::new(&FONT_10X20, BinaryColor::On);
    for (row, line) in (0..max_lines).zip(chars.chunks(CHARS_IN_LINE)) {
        let line = String::from_iter(line);
        let start = Point::new(corner.x as i32, (corner.y + row * LINE_HEIGHT) as i32);
        let Ok(_) = Text::with_baseline(&line, start, style, Baseline::Top)
            .draw(&mut Canvas { image, colour });
    }
}

/// Draws the sheet as a PNG.
pub fn draw(results: &[&NodeResult]) -> ImageResult<Vec<u8>> {
    let (shown, rest) = results.split_at(results.len().min(MAX_TILES));
    let columns = (shown.len() as f64).sqrt().ceil().max(1.0) as u32;
    let rows = (shown.len() as u32).div_ceil(columns);
    let corner_of = |column: u32, row: u32| Corner {
        x: GAP + column * (TILE_WIDTH + GAP),
        y: GAP + row * (TILE_HEIGHT + LINE_HEIGHT + GAP),
    };
    let end = corner_of(columns, rows);
    let footer_height = if rest.is_empty() { 0 } else { LINE_HEIGHT };
    let mut sheet = RgbImage::from_pixel(end.x, end.y + footer_height, BACKGROUND);
    for (index, result) in (0..).zip(shown) {
        draw_tile(
            &mut sheet,
            result,
            corner_of(index % columns, index / columns),
        );
    }
    if !rest.is_empty() {
        write(
            &mut sheet,
            &format!("and {} more", rest.len()),
            corner_of(0, rows),
            ERROR_COLOUR,
            1,
        );
    }
    let mut png = Cursor::new(Vec::new());
    sheet.write_to(&mut png, ImageFormat::Png)?;
    Ok(png.into_inner())
}

/// A device that gave no picture has a tile too, which says why.
fn draw_tile(sheet: &mut RgbImage, result: &NodeResult, corner: Corner) {
    let attachment = result
        .report
        .as_ref()
        .and_then(|report| report.attachment.as_ref());
    if let Some(attachment) = attachment
        && let Ok(picture) = image::load_from_memory(&attachment.data)
    {
        let title = format!("{}  {}x{}", result.node, picture.width(), picture.height());
        write(sheet, &title, corner, TEXT_COLOUR, 1);
        let thumbnail = picture.thumbnail(TILE_WIDTH, TILE_HEIGHT).to_rgb8();
        imageops::replace(
            sheet,
            &thumbnail,
            corner.x.into(),
            (corner.y + LINE_HEIGHT).into(),
        );
        return;
    }
    let why = if outcome(result).is_success() {
        "its picture cannot be read".to_owned()
    } else {
        verdict(result)
    };
    write(sheet, &result.node, corner, ERROR_COLOUR, 1);
    let below = Corner {
        y: corner.y + 2 * LINE_HEIGHT,
        ..corner
    };
    write(
        sheet,
        &why,
        below,
        TEXT_COLOUR,
        TILE_HEIGHT / LINE_HEIGHT - 1,
    );
}
