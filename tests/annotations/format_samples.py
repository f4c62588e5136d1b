"""The same four frames in every format, written from each format's specification."""

import json
from typing import NamedTuple

import numpy as np

from tests.annotations.datasets import make_coco, make_keyframe, make_region, make_task
from tracker.annotations import Footage

BOXES = np.array([[50, 60, 30, 40], [52.5, 61, 30, 40], [np.nan] * 4, [56, 63, 32, 42]])


class Sample(NamedTuple):
    file_name: str
    text: str
    sidecars: dict[str, str] | None = None
    object_id: str | None = None
    is_detected: bool = True
    footage: Footage | None = None
    is_directory: bool = False
    """The input is the directory that contains the file and its sidecars."""


_ZERO_BASED = "50,60,30,40\n52.5,61,30,40\n{}\n56,63,32,42\n"
_ONE_BASED = "51,61,30,40\n53.5,62,30,40\nNaN,NaN,NaN,NaN\n57,64,32,42\n"
_FOOTAGE = Footage("clip.mp4", (320, 240), 4, fps=25)
_VISIBLE_BOXES = {frame: BOXES[frame].tolist() for frame in (0, 1, 3)}
_COCO = make_coco(
    [
        *(
            {"image_id": frame + 1, "bbox": box, "attributes": {"track_id": 7, "occluded": False}}
            for frame, box in _VISIBLE_BOXES.items()
        ),
        {"bbox": [1, 1, 4, 4], "segmentation": [[1, 1, 5, 1, 3, 5]], "score": 0.5},
        {"bbox": [0, 1, 1, 2], "segmentation": {"counts": "12", "size": [240, 320]}},
    ]
)
_KEYFRAMES = [
    make_keyframe(frame + 1, x / 3.2, y / 2.4, frame != 1, width=width / 3.2, height=height / 2.4)
    for frame, (x, y, width, height) in _VISIBLE_BOXES.items()
]
_YOLO_FILES = {
    f"labels/frame_{frame:06d}.txt": (
        f"1 {(x + w / 2) / 320} {(y + h / 2) / 240} {w / 320} {h / 240} 7\n"
    )
    for frame, (x, y, w, h) in _VISIBLE_BOXES.items()
}

SAMPLES = {
    "coco": Sample("instances.json", json.dumps(_COCO), object_id="7"),
    "label-studio": Sample(
        "project.json",
        json.dumps([make_task([make_region(_KEYFRAMES, frame_count=4)])]),
        footage=_FOOTAGE,
    ),
    "yolo": Sample(
        "data.yaml",
        "names:\n  0: person\n  1: car\n",
        _YOLO_FILES | {"labels/frame_000002.txt": ""},
        footage=_FOOTAGE,
        is_directory=True,
    ),
    "xywh": Sample("boxes.txt", _ZERO_BASED.format("nan,nan,nan,nan")),
    "otb": Sample("groundtruth_rect.txt", _ONE_BASED),
    "uav123": Sample("boat1.txt", _ONE_BASED, is_detected=False),
    "lasot": Sample(
        "groundtruth.txt",
        _ONE_BASED.replace("NaN,NaN,NaN,NaN", "1,1,-1,1"),
        {"full_occlusion.txt": "0,0,0,0\n", "out_of_view.txt": "0,0,1,0\n"},
    ),
    "got10k": Sample(
        "groundtruth.txt",
        _ZERO_BASED.format("54,62,30,40"),
        {"absence.label": "0\n0\n1\n0\n", "cover.label": "8\n3\n0\n8\n"},
    ),
    "vot": Sample(
        "groundtruth.txt",
        "50,60,80,60,80,100,50,100\n60,61,82.5,70,70,101,52.5,90\nnan,nan,nan,nan\n56,63,32,42\n",
    ),
    "corners": Sample(
        "boxes.txt",
        "50,60,80,100\n52.5,61,82.5,101\n-1,-1,-1,-1\n56,63,88,105\n",
        is_detected=False,
    ),
    "tld": Sample(
        "gt.txt",
        "51,61,80,100\n53.5,62,82.5,101\nNaN,NaN,NaN,NaN\n57,64,88,105\n",
        is_detected=False,
    ),
    "tlp": Sample(
        "groundtruth_rect.txt",
        "1,51,61,30,40,0\n2,53.5,62,30,40,0\n3,55,63,30,40,1\n4,57,64,32,42,0\n",
    ),
    "mot": Sample(
        "gt.txt",
        "1,7,51,61,30,40,1,1,1\n2,7,53.5,62,30,40,1,1,0.5\n4,7,57,64,32,42,1,1,1\n"
        "3,1,5,5,9,9,1,1,1\n",
        object_id="7",
    ),
    "csv": Sample(
        "sheet.csv",
        "Frame,File,X,Y,Width,Height,Visible\n1,a,50,60,30,40,yes\n2,b,52.5,61,30,40,yes\n"
        "3,c,,,,,no\n4,d,56,63,32,42,yes\n",
    ),
    "csv0": Sample("sheet.csv", "x,y,w,h\n" + _ZERO_BASED.format(",,,"), is_detected=False),
    "csv1": Sample("sheet.csv", f"x,y,w,h\n{_ONE_BASED}", is_detected=False),
    "darklabel": Sample(
        "clip.txt",
        "0,car,4,50,60,30,40\n1,car,4,52.5,61,30,40\n2,car,4,-1,-1,-1,-1\n3,car,4,56,63,32,42\n",
    ),
    "l2ecm": Sample(
        "track.csv",
        "frame,time_s,target,x,y,width,height,confidence,state\n"
        "0,0,0,50,60,30,40,1,tracking\n1,0.03,0,52.5,61,30,40,0.4,uncertain\n"
        "2,0.07,0,53,61,30,40,0.1,lost\n3,0.1,0,56,63,32,42,0.9,tracking\n",
    ),
    "jsonl": Sample(
        "track.jsonl",
        '{"frame":0,"target":0,"x":50,"y":60,"width":30,"height":40,"state":"tracking"}\n'
        '{"frame":1,"target":0,"x":52.5,"y":61,"width":30,"height":40,"state":"uncertain"}\n'
        '{"frame":2,"target":0,"x":null,"y":null,"width":null,"height":null,"state":"lost"}\n'
        '{"frame":3,"target":0,"x":56,"y":63,"width":32,"height":42,"state":"tracking"}\n',
    ),
    "caviar": Sample(
        "walk.xml",
        """<?xml version="1.0" encoding="UTF-8"?><dataset name="walk">
        <frame number="0"><objectlist>
          <object id="3"><box xc="65" yc="80" w="30" h="40"/></object>
          <object id="4"><box xc="9" yc="9" w="4" h="4"/></object></objectlist></frame>
        <frame number="1"><objectlist>
          <object id="3"><box xc="67.5" yc="81" w="30" h="40"/></object></objectlist></frame>
        <frame number="2"><objectlist/>
          <grouplist><group id="3"><box xc="9" yc="9" w="4" h="4"/></group></grouplist></frame>
        <frame number="3"><objectlist>
          <object id="3"><box xc="72" yc="84" w="32" h="42"/></object></objectlist></frame>
        </dataset>""",
        object_id="3",
    ),
    "cvat": Sample(
        "annotations.xml",
        """<annotations><meta><task><stop_frame>3</stop_frame></task></meta>
        <track id="0" label="person"><box frame="0" xtl="1" ytl="1" xbr="5" ybr="5"/></track>
        <track id="1" label="car">
          <box frame="0" outside="0" xtl="50" ytl="60" xbr="80" ybr="100"/>
          <box frame="1" outside="0" occluded="1" xtl="52.5" ytl="61" xbr="82.5" ybr="101"/>
          <box frame="2" outside="1" xtl="52.5" ytl="61" xbr="82.5" ybr="101"/>
          <box frame="3" outside="0" xtl="56" ytl="63" xbr="88" ybr="105"/>
        </track></annotations>""",
        object_id="1",
    ),
}
