function __drover_complete
    set -l found (drover complete -- (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path (commandline --current-token)
    end
end
complete --command drover --keep-order --no-files --arguments '(__drover_complete)'
