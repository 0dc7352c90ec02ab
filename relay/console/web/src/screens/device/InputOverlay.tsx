// An invisible field that lies over a view's picture, and passes mouse, touch and keyboard on.

import {
  type ClipboardEvent,
  type KeyboardEvent,
  type PointerEvent,
  type ReactNode,
  type RefObject,
  useEffect,
  useRef,
} from 'react';

import type { View } from './view';

const MODIFIERS = ['Alt', 'Control', 'Meta', 'Shift'] as const;
/** This maps a pointer event's `button` to its bit in `buttons`. */
const BUTTON_BITS = [1, 4, 2];
const DOUBLE_CLICK_MS = 400;
/** A finger that moves further than this scrolls, and does not tap. */
const TAP_PIXELS = 8;
/** With this a text fits in a frame, whatever its characters are. */
const MAX_TEXT_CHARS = 100_000;

function relativePosition(
  event: { clientX: number; clientY: number },
  target: Element,
): { x: number; y: number } {
  const { left, top, width, height } = target.getBoundingClientRect();
  return { x: (event.clientX - left) / width, y: (event.clientY - top) / height };
}

/** Returns nothing for what is better sent as text, and for what is this browser's own business. */
function chordOf(event: KeyboardEvent): string | undefined {
  const { key, ctrlKey, metaKey, altKey, shiftKey } = event;
  const isCharacter = [...key].length === 1;
  if (
    event.nativeEvent.isComposing ||
    [...MODIFIERS, 'Dead', 'Process', 'Unidentified', 'AltGraph'].includes(key)
  )
    return undefined;
  if (isCharacter && (event.getModifierState('AltGraph') || !(ctrlKey || metaKey || altKey)))
    return key;
  if (((ctrlKey || metaKey) && key.toLowerCase() === 'v') || (shiftKey && key === 'Insert'))
    return undefined;
  return [(ctrlKey || metaKey) && 'Control', altKey && 'Alt', shiftKey && 'Shift', key]
    .filter(Boolean)
    .join('+');
}

interface Props {
  fieldRef: RefObject<HTMLTextAreaElement | null>;
  view: View;
  name: string;
  onLeave(): void;
}

type PointerHandlers = Record<
  'onPointerDown' | 'onPointerMove' | 'onPointerUp',
  (event: PointerEvent) => void
>;

/** Passes on the mouse, the wheel and a finger. A finger's drag scrolls, and its tap clicks. */
function usePointer(
  fieldRef: Props['fieldRef'],
  sendGesture: View['sendGesture'],
): PointerHandlers {
  const lastClick = useRef({ at: 0, x: 0, y: 0, clicks: 0 });
  const finger = useRef({ x: 0, y: 0, hasMoved: false });
  useEffect(() => {
    const target = fieldRef.current;
    const scroll = (event: WheelEvent): void => {
      event.preventDefault();
      const scale = event.deltaMode ? 40 : 1;
      if (target)
        sendGesture({
          ...relativePosition(event, target),
          act: { case: 'wheel', value: { x: event.deltaX * scale, y: event.deltaY * scale } },
        });
    };
    // React's own listener could not keep this page from scrolling too.
    target?.addEventListener('wheel', scroll, { passive: false });
    return () => target?.removeEventListener('wheel', scroll);
  }, [fieldRef, sendGesture]);

  const sendMouse = (event: PointerEvent, buttons: number, changed: number): void => {
    const { timeStamp: at, clientX: x, clientY: y } = event;
    const isRepeat =
      at - lastClick.current.at < DOUBLE_CLICK_MS &&
      Math.hypot(x - lastClick.current.x, y - lastClick.current.y) < TAP_PIXELS;
    if (buttons & changed)
      lastClick.current = { at, x, y, clicks: isRepeat ? lastClick.current.clicks + 1 : 1 };
    const modifiers = MODIFIERS.reduce(
      (bits, key, index) => bits | (Number(event.getModifierState(key)) << index),
      0,
    );
    const value = { buttons, changed, clicks: changed ? lastClick.current.clicks : 0 };
    sendGesture({
      ...relativePosition(event, event.currentTarget),
      modifiers,
      act: { case: 'mouse', value },
    });
  };
  const onPointerDown = (event: PointerEvent): void => {
    event.currentTarget.setPointerCapture(event.pointerId);
    finger.current = { x: event.clientX, y: event.clientY, hasMoved: false };
    if (event.pointerType !== 'touch')
      sendMouse(event, event.buttons, BUTTON_BITS[event.button] ?? 0);
  };
  const onPointerMove = (event: PointerEvent): void => {
    if (event.pointerType !== 'touch') return sendMouse(event, event.buttons, 0);
    const x = finger.current.x - event.clientX;
    const y = finger.current.y - event.clientY;
    if (Math.hypot(x, y) < TAP_PIXELS) return;
    finger.current = { x: event.clientX, y: event.clientY, hasMoved: true };
    sendGesture({
      ...relativePosition(event, event.currentTarget),
      act: { case: 'wheel', value: { x: x * 3, y: y * 3 } },
    });
  };
  const onPointerUp = (event: PointerEvent): void => {
    if (event.pointerType !== 'touch')
      sendMouse(event, event.buttons, BUTTON_BITS[event.button] ?? 0);
    else if (!finger.current.hasMoved) [1, 0].forEach((buttons) => sendMouse(event, buttons, 1));
  };
  return { onPointerDown, onPointerMove, onPointerUp };
}

export function InputOverlay({
  fieldRef,
  view: { sendGesture, paste, reportMissed },
  name,
  onLeave,
}: Props): ReactNode {
  const pointerHandlers = usePointer(fieldRef, sendGesture);
  const onKeyDown = (event: KeyboardEvent): void => {
    const chord = chordOf(event);
    if (chord === undefined) return;
    event.preventDefault();
    if (chord === 'Shift+Escape') onLeave();
    else sendGesture({ act: { case: 'key', value: chord } });
  };
  const fits = (text: string): boolean => {
    if (text.length > MAX_TEXT_CHARS)
      reportMissed(`a paste may have ${MAX_TEXT_CHARS.toLocaleString('en')} characters`);
    return text.length <= MAX_TEXT_CHARS;
  };
  const onPaste = (event: ClipboardEvent): void => {
    event.preventDefault();
    const text = event.clipboardData.getData('text/plain');
    if (fits(text)) paste(text);
  };
  // Dead keys and a phone's keyboard end as text in the field.
  const flush = (): void => {
    if (!fieldRef.current?.value) return;
    const text = fieldRef.current.value;
    if (fits(text)) sendGesture({ act: { case: 'text', value: text } });
    fieldRef.current.value = '';
  };
  return (
    <textarea
      ref={fieldRef}
      className="hands"
      aria-label={`Keyboard and mouse of ${name}; Shift+Escape leaves`}
      // It keeps the Tab key for the page, so the keyboard must be able to pass it by.
      tabIndex={-1}
      autoCapitalize="none"
      autoComplete="off"
      spellCheck={false}
      {...pointerHandlers}
      {...{ onKeyDown, onPaste }}
      onInput={(event) => event.nativeEvent.isComposing || flush()}
      onCompositionEnd={flush}
      onContextMenu={(event) => event.preventDefault()}
    />
  );
}
