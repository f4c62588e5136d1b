# For one of many identical objects that enter and leave the frame, where a whole-frame search
# would probably re-detect a different one.
hybrid:
  wide_search: false
