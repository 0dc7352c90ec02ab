#!/bin/sh
# Checks the configuration of the PostgreSQL cluster whose postgresql.conf is in the folder $CONFIG.
# $PROGRAMS is the folder of that version's programs. It runs as the cluster's owner.
set -eu

# Printing one setting makes the server read them all, whether or not the cluster runs.
setting() { "$PROGRAMS/postgres" -C "$1" -D "$CONFIG"; }
hba=$(setting hba_file)
ident=$(setting ident_file)

# The server opens these only when it starts, and then fails. A relative path counts from the data directory.
if [ "$(setting ssl)" = on ]; then
  for name in ssl_cert_file ssl_key_file ssl_ca_file; do
    file=$(setting $name)
    case $file in '') continue ;; /*) ;; *) file=$(setting data_directory)/$file ;; esac
    [ -r "$file" ] || { echo "$name: the server cannot read $file"; exit 1; }
  done
fi
if [ "$(setting dynamic_library_path)" = "\$libdir" ]; then
  for library in $(setting shared_preload_libraries | tr ',"' '  '); do
    case $library in */*) continue ;; esac
    [ -e "$PROGRAMS/../lib/${library%.so}.so" ] || { echo "shared_preload_libraries: $library is not installed"; exit 1; }
  done
fi

# A reload that meets bad rules only logs them, and the next start fails. PostgreSQL parses them for a
# query, so an empty cluster is asked: the real one may be stopped, or may want a password.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' TERM
"$PROGRAMS/initdb" --no-sync --no-locale --auth=reject --wal-segsize=1 "$scratch" >/dev/null
"$PROGRAMS/postgres" --single -j -D "$scratch" -c hba_file="$hba" -c ident_file="$ident" -c ssl=on \
  -c exit_on_error=on -c log_min_messages=fatal -c log_error_verbosity=terse -c log_min_error_statement=panic \
  postgres >/dev/null <<'SQL'
DO $$
DECLARE
  errors text;
BEGIN
  IF NOT EXISTS (SELECT FROM pg_hba_file_rules) THEN
    RAISE '% has no rules', current_setting('hba_file');
  END IF;
  SELECT string_agg(format('%s, line %s: %s', current_setting('hba_file'), line_number, error), E'\n')
    INTO errors FROM pg_hba_file_rules WHERE error IS NOT NULL;
  -- PostgreSQL 15 added this view.
  IF errors IS NULL AND to_regclass('pg_ident_file_mappings') IS NOT NULL THEN
    SELECT string_agg(format('%s, line %s: %s', current_setting('ident_file'), line_number, error), E'\n')
      INTO errors FROM pg_ident_file_mappings WHERE error IS NOT NULL;
  END IF;
  IF errors IS NOT NULL THEN
    RAISE '%', errors;
  END IF;
END $$;
SQL
