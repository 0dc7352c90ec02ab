// Stands in for what the device's browser shows outside its picture: a drop-down, a calendar or a
// file chooser.

import { type CSSProperties, type ReactNode, useState } from 'react';
import { Form, Header, ListBox, ListBoxItem, ListBoxSection } from 'react-aria-components';

import { listOf, type Params, recordOf } from '../../api/jobs';
import { bytes, inert } from '../../text/format';
import { Button } from '../../ui/Button';
import { Failure } from '../../ui/States';
import type { View } from './view';

const FIELD_TYPES = ['date', 'time', 'datetime-local', 'month', 'week', 'color'];
/** These are the device's limits for the files of one upload, and a size that fits in a frame. */
const MAX_UPLOAD_BYTES = 20 * 2 ** 20;
const MAX_FILES = 100;
const PIECE_BYTES = 256 * 1024;

interface Props {
  picker: Params;
  view: View;
  /** Without a value, it cancels. */
  answer(value?: string): void;
}

/** Places the picker beside its field, on whichever side has more room. */
function placeBeside(rect: Params, size: unknown[]): CSSProperties {
  const [width, height] = size.map(Number);
  if (!width || !height || rect.x === undefined)
    return { left: '50%', top: '25%', translate: '-50%' };
  const part = (value: number): string => `${100 * Math.min(Math.max(value, 0), 1)}%`;
  const left = Number(rect.x) / width;
  const top = Number(rect.y) / height;
  const right = left + Number(rect.width) / width;
  const bottom = top + Number(rect.height) / height;
  const across = left < 0.5 ? { left: part(left) } : { right: part(1 - right) };
  if (top < 0.5) return { ...across, top: part(bottom), maxHeight: part(1 - bottom) };
  return { ...across, bottom: part(1 - top), maxHeight: part(top) };
}

function OptionPicker({ picker, answer }: Props): ReactNode {
  const options = listOf(picker.options).map(recordOf);
  const groups: [Params, ...Params[]][] = [];
  for (const option of options) {
    const last = groups.at(-1);
    if (last && last[0].group === option.group) last.push(option);
    else groups.push([option]);
  }
  const item = ({ value, label, disabled }: Params): ReactNode => (
    <ListBoxItem
      key={inert(value)}
      id={inert(value)}
      isDisabled={disabled === true}
      textValue={inert(label) || 'Empty'}
    >
      {inert(label) || '\u00a0'}
    </ListBoxItem>
  );
  return (
    <>
      <ListBox
        aria-label={inert(picker.name) || 'Options'}
        autoFocus
        selectionMode="single"
        escapeKeyBehavior="none"
        shouldSelectOnPressUp
        selectedKeys={[inert(picker.value)]}
        // Choosing the chosen option again leaves the selection empty.
        onSelectionChange={(keys) => answer(String([...keys][0] ?? picker.value))}
      >
        {groups.flatMap((group) =>
          group[0].group ? (
            <ListBoxSection key={`group ${inert(group[0].value)}`}>
              <Header>{inert(group[0].group)}</Header>
              {group.map(item)}
            </ListBoxSection>
          ) : (
            group.map(item)
          ),
        )}
      </ListBox>
      {Number(picker.more) > 0 && (
        <p className="soft">
          For the other {inert(picker.more)}, press Esc and type the start of one.
        </p>
      )}
    </>
  );
}

/** Shows this browser's own field of the same type, which brings its own calendar. */
function ValuePicker({ picker, answer }: Props): ReactNode {
  const [value, setValue] = useState(inert(picker.value));
  const [min, max, step] = [picker.min, picker.max, picker.step].map(
    (limit) => inert(limit) || undefined,
  );
  return (
    <Form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        answer(value);
      }}
    >
      <input
        autoFocus
        aria-label={inert(picker.name) || 'Value'}
        type={FIELD_TYPES.find((type) => type === picker.kind)}
        {...{ value, min, max, step }}
        onChange={(event) => setValue(event.target.value)}
      />
      <div className="buttons">
        <Button variant="primary" type="submit">
          Set
        </Button>
        <Button onPress={() => answer()}>Cancel</Button>
      </div>
    </Form>
  );
}

function FilePicker({ picker, view, answer }: Props): ReactNode {
  const [sent, setSent] = useState<number>();
  const [error, setError] = useState<unknown>();
  async function send(files: File[]): Promise<void> {
    const size = files.reduce((sum, file) => sum + file.size, 0);
    if (size > MAX_UPLOAD_BYTES || files.length > MAX_FILES)
      throw new Error(
        `a page takes at most ${MAX_FILES} files, of ${bytes(MAX_UPLOAD_BYTES)} in all; choose less`,
      );
    let done = 0;
    for (const file of files) {
      for (let offset = 0; offset === 0 || offset < file.size; offset += PIECE_BYTES) {
        setSent(done / (size || 1));
        const data = new Uint8Array(await file.slice(offset, offset + PIECE_BYTES).arrayBuffer());
        const value = { name: file.name, mediaType: file.type, offset: BigInt(offset), data };
        await view.sendWhenReady({ act: { case: 'file', value } });
        done += data.length;
      }
    }
    answer(`${files.length} ${size}`);
  }
  const take = (files: File[]): void => {
    setError(undefined);
    if (files.length === 0) return;
    send(files)
      .catch(setError)
      .finally(() => setSent(undefined));
  };
  return (
    <div className="stack">
      <label className="field">
        The page asks for {picker.multiple ? 'files' : 'a file'} from this computer
        <input
          autoFocus
          type="file"
          multiple={picker.multiple === true}
          disabled={sent !== undefined}
          onChange={(event) => take([...(event.target.files ?? [])])}
        />
      </label>
      {sent !== undefined && <progress aria-label="Sending" value={sent} />}
      <Failure error={error} />
      <div className="buttons">
        <Button onPress={() => answer()}>Cancel</Button>
      </div>
    </div>
  );
}

/** It covers the whole picture, so that a click beside it closes it and reaches nothing beneath. */
export function Picker({
  picker,
  view,
  onDone,
}: {
  picker: Params;
  view: View;
  onDone(): void;
}): ReactNode {
  const answer = (value?: string): void => {
    view.answer(value);
    onDone();
  };
  const Content =
    picker.kind === 'select' ? OptionPicker : picker.kind === 'file' ? FilePicker : ValuePicker;
  return (
    <div
      className="picker-cover"
      onClick={(event) => event.target === event.currentTarget && answer()}
      onKeyDown={(event) => event.key === 'Escape' && answer()}
    >
      <div
        className="picker"
        role="group"
        aria-label="The page’s picker"
        style={placeBeside(recordOf(picker.rect), listOf(view.scene?.size))}
      >
        <Content {...{ picker, view, answer }} />
      </div>
    </div>
  );
}
