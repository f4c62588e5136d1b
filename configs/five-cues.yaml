# The paper's tracker on the five default L2ECM cues, as one region instead of a grid of blocks.
# It is several times slower than with the tracker's default three.
method: l2ecm
paper:
  cues: [I, "|Ix|", "|Iy|", "|Ixx|", "|Iyy|"]
  blocks: 1
  block_cells: 12
