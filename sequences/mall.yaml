# One of several pedestrians in a corridor of a shopping centre.
# A public substitute: the L2ECM paper does not identify its own mall clip.
video:
  url: https://raw.githubusercontent.com/ZePoLiTaT/MultiplePedestrianTracking/04b8dfae584b6ee3c0734c86b6fc9b5a892f67ce/matlab/Transform_points/OneLeaveShop1cor.mpg
  sha256: 283b4abe464feea871d06dee6fd7b2248dc6f967ce30cd89480d9603c00254a8
truth:
  url: https://raw.githubusercontent.com/ZePoLiTaT/MultiplePedestrianTracking/04b8dfae584b6ee3c0734c86b6fc9b5a892f67ce/data/cols1gt.xml
  sha256: 90c4129feb991dc7c2211d53e42f7b007895a8e51fd59e774b42b53903dfb059
format: caviar  # xc,yc,w,h; frames from 0
object: 3
credit: EC Funded CAVIAR project/IST 2001 37540
