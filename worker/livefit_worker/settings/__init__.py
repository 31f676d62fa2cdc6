"""Every option, declared once. Flags, `LIVEFIT_*` variables and the config file all fill these."""
