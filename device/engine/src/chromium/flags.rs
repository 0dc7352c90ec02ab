//! The flags with which every Chromium of a device starts.

pub const FLAGS: &[&str] = &[
    // A debugging port would be open to every local user.
    "--remote-debugging-pipe",
    "--enable-automation",
    "--window-size=1280,900",
    // Nothing may wait for a person.
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-search-engine-choice-screen",
    "--deny-permission-prompts",
    "--disable-hang-monitor",
    "--disable-prompt-on-repost",
    "--hide-crash-restore-bubble",
    "--password-store=basic",
    // There is to be no traffic but the pages'.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    // Some components ask for updates in spite of that. This leaves them no server to ask.
    "--component-updater=url-source=about:blank",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    concat!(
        "--disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,\
         OptimizationHints,",
        "Translate,",
        // A swipe or a turn of the wheel must not go back through the history.
        "OverscrollHistoryNavigation,TouchpadOverscrollHistoryNavigation,",
        // In a process of its own, a sandboxed frame runs its scripts before the device can see
        // what they do.
        "IsolateSandboxedIframes,",
        // These do work on each navigation that no page needs: a new frame host, the old picture,
        // the address bar's web pages.
        "RenderDocument,PaintHolding,AvoidUnnecessaryBeforeUnloadCheckSync,",
        "AimEnabled,InitialWebUI,LensOverlay,WebUIOmniboxAimPopup,WebUIOmniboxPopup,\
         WebUIReloadButton",
    ),
    // Experiments would differ from build to build.
    "--disable-field-trial-config",
    // A tab out of sight works as well as the one in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-smooth-scrolling",
    // Without it, a screenshot of such a tab waits seconds for a frame.
    "--enable-features=CDPScreenshotNewSurface",
    // Nor may a swipe load the page again.
    "--pull-to-refresh=0",
    // A document that was left must not come back to life.
    "--disable-back-forward-cache",
];

/// A browser that has no window gets these too.
pub const HEADLESS: &[&str] = &[
    "--headless",
    // Otherwise pages are told that there is no mouse, and hide what only a mouse can bring up.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,\
     availablePointerTypes=4",
];
