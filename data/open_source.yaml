# The open-source part of Stage 1. Run each `hf download` in this file's folder, and delete the sources that
# you do not want. Nothing is downloaded for you, and each dataset has its own licence.
#
# The paper's mix has 1,700,487 such records:
#   1,145,532  a 60% sample of a spatial pool (SAT, SPAR, RefSpatial, SpatialQA, SpatialReasoner,
#              EgoOrientBench, TallyQA, PixMo-Count, another counting set, an OpenImages 3D set)
#     340,226  VLM-3R
#      36,929  a 5% sample of LLaVA-NeXT
#     177,800  in-house QA, Objects365 captions and spatio-temporal video
# The paper does not give the shares within its pool. Ours are the `max_count` values below, which add up to
# the same 1,145,532: about 60% of SAT and TallyQA, 30% of RefSpatial's multiple choice, and SPAR for the rest.
# VLM-3R and LLaVA-NeXT are taken as in the paper, and the last 177,800 records are not public.
#
# Hub ids, file names and columns come from the makers' and others' public code. This file is tested on rows
# in those layouts, not on the downloads, so run `mvstride check recipes/stage1.yaml` first.
#
# SPAR and VLM-3R show ScanNet and ScanNet++ rooms; `exclude_scenes_of` drops those of the generated test
# split and of ViewSpatial-Bench. recipes/pipeline.yaml also drops each record that shares a room or a picture
# with any of its benchmarks.
# hf download lidingm/ViewSpatial-Bench ViewSpatial-Bench.json --repo-type dataset --local-dir open/viewspatial
sources:
  # hf download array/SAT SAT_train.parquet --repo-type dataset --local-dir open/sat
  - name: sat
    path: open/sat/SAT_train.parquet
    columns: {query: question, options: answers, response: correct_answer, images: image_bytes}
    shuffle_options: true # so that an option's place says nothing about the answer
    max_count: 103000

  # hf download jasonzhango/SPAR-7M --repo-type dataset --local-dir open/spar
  # Join and unpack the split archives there. Each folder's image paths start at its own images/.
  - name: spar-scannet
    path: open/spar/spar/scannet/qa_jsonl/train/**/*.jsonl
    image_root: open/spar/spar/scannet/images
    exclude_scenes_of: [generated/test.jsonl, open/viewspatial/ViewSpatial-Bench.json]
    max_count: 300000
  - name: spar-scannetpp
    path: open/spar/spar/scannetpp/qa_jsonl/train/**/*.jsonl
    image_root: open/spar/spar/scannetpp/images
    exclude_scenes_of: generated/test.jsonl
    max_count: 300000
  - name: spar-structured3d
    path: open/spar/spar/structured3d/qa_jsonl/train/**/*.jsonl
    image_root: open/spar/spar/structured3d/images
    max_count: 180532

  # hf download JingkunAn/RefSpatial --repo-type dataset --local-dir open/refspatial --exclude "*depth*"
  # Unpack each image archive so that the files lie directly in its folder. These are the multiple-choice
  # files: the pointing ones answer in 0-1, where generated records use 0-1000.
  - name: refspatial-2d
    path: open/refspatial/2D/choice_qa.json
    image_root: open/refspatial/2D/image
    columns: {ignore: depth}
    max_count: 138000
  - name: refspatial-3d
    path: open/refspatial/3D/choice_qa.json
    image_root: open/refspatial/3D/image
    columns: {ignore: depth}
    max_count: 65000

  # TallyQA, as The Cauldron repackages it: one record holds all questions about an image.
  # hf download HuggingFaceM4/the_cauldron --repo-type dataset --include "tallyqa/*" --local-dir open/cauldron
  - name: tallyqa
    path: open/cauldron/tallyqa/train-*.parquet
    columns: {messages: texts}
    max_count: 59000

  # hf download Journey9ni/VLM-3R-DATA --repo-type dataset --local-dir open/vlm3r
  # That holds the questions only. The videos are those of ScanNet, ScanNet++ and ARKitScenes, which their
  # makers give out on request; put them under open/vlm3r/ at the paths in the rows' `video` field.
  - name: vlm3r
    path: open/vlm3r/vs*bench_train/*.json
    image_root: open/vlm3r
    exclude_scenes_of: [generated/test.jsonl, open/viewspatial/ViewSpatial-Bench.json]

  # hf download lmms-lab/LLaVA-NeXT-Data --repo-type dataset --include "data/*" --local-dir open/llava_next
  - name: llava-next
    path: open/llava_next/data/train-*.parquet
    fraction: 0.05

# Public, but left out because we could not confirm that they are conversations as published:
#   SpatialQA        RussRobin/SpatialQA: gated, and made for models that also read a depth map
#   SpatialReasoner  ccvl/SpatialReasonerTrain-SFT, with images in ccvl/SpatialReasonerTrain
#   EgoOrientBench   github.com/jhCOR/EgoOrientBench
#   PixMo-Count      allenai/pixmo-count: a URL, a label and a count, with no question
# Unavailable or unnamed: the in-house QA, the Objects365 captions, the spatio-temporal videos, the other
# counting set and the OpenImages 3D set.
