# For a target whose size cannot change, such as a marker under a fixed overhead camera.
hybrid:
  resize: false
