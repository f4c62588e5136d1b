# Aerial video of a car, with occlusions.
# A public substitute: the L2ECM paper does not identify its own car clip.
video:
  url: https://raw.githubusercontent.com/alantrrs/OpenTLD/7c503853a88394cf4703b980b107c3aa978f4b43/datasets/06_car/car.mpg
  sha256: c4554eeb10eed3675e41efeb0af54abf9db557f5ddc1d5abeaaccd8989d46027
truth:
  url: https://raw.githubusercontent.com/alantrrs/OpenTLD/7c503853a88394cf4703b980b107c3aa978f4b43/datasets/06_car/gt.txt
  sha256: d24d81d8c5f0236341983152c007e557b421fc6b45859d35003bed357590bb6d
format: tld  # 1-based, inclusive x1,y1,x2,y2; NaN while occluded
credit: TLD dataset, by Z. Kalal et al.
