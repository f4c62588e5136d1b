# A face that moves from a dark room into a bright one.
# A public substitute: the L2ECM paper does not identify its own face clip.
video:
  url: https://raw.githubusercontent.com/alantrrs/OpenTLD/7c503853a88394cf4703b980b107c3aa978f4b43/datasets/01_david/david.mpg
  sha256: a3926fc0647bcca39783749c608022204b02f6b43ab33e586ef5f542a6a2f6bd
truth:
  url: https://raw.githubusercontent.com/alantrrs/OpenTLD/7c503853a88394cf4703b980b107c3aa978f4b43/datasets/01_david/gt.txt
  sha256: c2fa7933346c7b9ba9b657d9cfda9db1e3c51d4430e508f15fd4ccb25659f30b
format: tld  # 1-based, inclusive x1,y1,x2,y2
credit: TLD dataset, by Z. Kalal et al.
