# What a release had and a later one changed on purpose. CHANGELOG.md gives the upgrade step for each.
settings:
- withdraw.rules=('missing', 'driver_not_bound', 'wrong_answer', 'hang', 'crash', 'stuck_probe', 'uncorrectable_error', 'reset_required', 'driver_fault', 'fabric_down')
