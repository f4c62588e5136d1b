# Every setting, at its default. Copy this file, keep the lines you change, and pass it as
#   l2ecm track clip.mp4 --config custom.yaml

method: hybrid            # hybrid, l2ecm (the paper's tracker) or tuzel (the paper's baseline)

hybrid:
  tracking_above: 0.6     # confidence above which the state is "tracking"
  lost_below: 0.1         # confidence below which the state is "lost", and the model is not updated
  resize: true            # false keeps the initial width and height
  wide_search: true       # search the whole frame while the target is uncertain or lost

paper:                    # for l2ecm and tuzel
  cues: [I, "|Ix|", "|Iy|"]   # 1 to 5; colour, x and y are always added
  blocks: 3               # blocks along each side, 1 to 6
  block_cells: 4          # side of a block in cells of 3x3 resampled pixels, 2 to 16
  search_radius: 1.0      # in target sizes, 0.1 to 3
  scale_rate: 0.15        # fraction of a measured scale change that is applied; 0 keeps the size
  learning_rate: 0.03     # weight of the newest match in the model
  first_share: 0.35       # fixed weight of the initial template in the model
