import { type ReactNode, useId } from 'react';
import { FieldError, Input, Label, Text, TextArea, TextField } from 'react-aria-components';

export type Values = Record<string, string>;

export interface FieldSpec {
  name: string;
  label: string;
  hint?: string;
  /**
   * A check's value is `true` or empty, and that of several checks is a comma list. `otp` is a
   * one-time code.
   */
  type?:
    | 'text'
    | 'code'
    | 'lines'
    | 'prose'
    | 'hidden'
    | 'password'
    | 'otp'
    | 'number'
    | 'count'
    | 'check'
    | 'checks';
  options?: string[];
  initial?: string;
  placeholder?: string;
  required?: boolean;
  /** It is a consent, which a draft must not give a second time. */
  isConsent?: boolean;
}

const COMPLETIONS: Record<string, string> = { password: 'new-password', otp: 'one-time-code' };
const KEYBOARDS: Record<string, 'decimal' | 'numeric'> = {
  number: 'decimal',
  count: 'numeric',
  otp: 'numeric',
};

function checkCount(text: string): string | undefined {
  return /^(0*[1-9]\d{0,8})?$/.test(text.trim())
    ? undefined
    : 'Give a whole number from 1 to 999999999.';
}

interface FieldProps extends Omit<FieldSpec, 'name'> {
  value: string;
  onChange(value: string): void;
  autoFocus?: boolean;
}

export function initialValues(specs: FieldSpec[]): Values {
  return Object.fromEntries(
    specs.map(({ name, initial, options, type }) => [
      name,
      initial ?? (type === 'checks' ? '' : (options?.[0] ?? '')),
    ]),
  );
}

export function Field(props: FieldProps): ReactNode {
  const {
    label,
    hint,
    type = 'text',
    options,
    placeholder,
    required,
    value,
    onChange,
    autoFocus,
  } = props;
  if (type === 'hidden') return null;
  if (type === 'check') return <Check {...props} />;
  if (type === 'checks') return <Checks {...props} />;
  if (options) return <Choice {...props} />;
  const exact = {
    placeholder,
    autoCapitalize: 'none',
    autoCorrect: 'off',
    spellCheck: false,
    className: type === 'text' || type === 'prose' ? '' : 'mono',
  };
  return (
    <TextField
      className={`field ${type === 'prose' ? 'lines' : type}`}
      type={type === 'password' ? type : 'text'}
      autoComplete={COMPLETIONS[type] ?? 'off'}
      pattern={type === 'number' ? '-?[0-9.]+' : undefined}
      validate={type === 'count' ? checkCount : undefined}
      inputMode={KEYBOARDS[type]}
      isRequired={required}
      {...{ value, onChange, autoFocus }}
    >
      <Label>{label}</Label>
      {type === 'lines' || type === 'prose' ? (
        <TextArea {...exact} rows={Math.min(18, Math.max(3, value.split('\n').length))} />
      ) : (
        <Input {...exact} />
      )}
      {hint && <Text slot="description">{hint}</Text>}
      <FieldError className="wrong" />
    </TextField>
  );
}

/** This uses the browser's own `select`, since a phone has a better picker than any page. */
function Choice({ label, hint, options, value, onChange, autoFocus }: FieldProps): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select
        {...{ id, value, autoFocus }}
        aria-describedby={hint && `${id}-hint`}
        onChange={(event) => onChange(event.target.value)}
      >
        {options?.map((option) => (
          <option key={option} value={option}>
            {option || '(default)'}
          </option>
        ))}
      </select>
      {hint && (
        <span slot="description" id={`${id}-hint`}>
          {hint}
        </span>
      )}
    </div>
  );
}

function Check({ label, hint, value, onChange, required }: FieldProps): ReactNode {
  return (
    <label className="check">
      <input
        type="checkbox"
        required={required}
        checked={value !== ''}
        onChange={(event) => onChange(event.target.checked ? 'true' : '')}
      />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

function Checks({ label, options = [], value, onChange }: FieldProps): ReactNode {
  const chosen = value.split(',');
  const set = (changed: string, to: string): void =>
    onChange(
      options.filter((option) => (option === changed ? to : chosen.includes(option))).join(','),
    );
  return (
    <fieldset className="checks">
      <legend>{label}</legend>
      {options.map((option) => (
        <Check
          key={option}
          label={option}
          value={chosen.includes(option) ? 'true' : ''}
          onChange={(to) => set(option, to)}
        />
      ))}
    </fieldset>
  );
}

interface FieldsProps {
  specs: FieldSpec[];
  values: Values;
  onChange(values: Values): void;
  autoFocus?: boolean;
}

export function Fields({ specs, values, onChange, autoFocus }: FieldsProps): ReactNode {
  return specs.map(({ name, ...spec }, index) => (
    <Field
      key={name}
      {...spec}
      autoFocus={autoFocus && index === 0}
      value={values[name] ?? ''}
      onChange={(value) => onChange({ ...values, [name]: value })}
    />
  ));
}
