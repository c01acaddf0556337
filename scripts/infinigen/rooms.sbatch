#!/bin/bash
# One furnished Infinigen room for each array task, rendered from several cameras, with its boxes.
#
#   sbatch --array=0-499 scripts/infinigen/rooms.sbatch OUT
#   mvstride scenes infinigen OUT --out scenes/infinigen
#
# Submit it from the folder that holds scripts/, with Infinigen's environment active. A finished room becomes
# OUT/infinigen-<task>. Submit a task again and it carries on from its last finished step.
#
#SBATCH --job-name=infinigen-rooms
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=06:00:00
set -euo pipefail

out=${1:?usage: sbatch --array=0-499 rooms.sbatch OUT}
index=${SLURM_ARRAY_TASK_ID:?submit this script with --array}
: "${PYTHON:=python}" "${VIEWS:=10}" "${WIDTH:=640}" "${HEIGHT:=480}" "${SAMPLES:=64}" "${USE_GPU:=False}"
: "${EXPORT_BOXES:=scripts/infinigen/export_boxes.py}"
read -ra room_types <<<"${ROOM_TYPES:-Bedroom LivingRoom Kitchen DiningRoom Bathroom}"

finished=$out/infinigen-$index
work=$out/.infinigen-$index.partial # Hidden, so that an import never takes half a room.
[[ -d $finished ]] && exit 0
[[ -f $EXPORT_BOXES ]] || { echo "$EXPORT_BOXES is not there: set EXPORT_BOXES" >&2; exit 1; }
mkdir -p "$work/done"

# step NAME COMMAND...: run the command unless it has succeeded before.
step() {
  [[ -e $work/done/$1 ]] && return
  "${@:2}"
  touch "$work/done/$1"
}

# infinigen TASK INPUT OUTPUT SETTING...
infinigen() {
  "$PYTHON" -m infinigen_examples.generate_indoors --seed "$index" --task "$1" \
    ${2:+--input_folder "$work/$2"} --output_folder "$work/$3" -g fast_solve.gin singleroom.gin -p \
    "execute_tasks.generate_resolution=($WIDTH,$HEIGHT)" "get_sensor_coords.W=$WIDTH" \
    "get_sensor_coords.H=$HEIGHT" "configure_cycles_devices.use_gpu=$USE_GPU" "${@:4}"
}

step coarse infinigen coarse "" coarse \
  compose_indoors.terrain_enabled=False compose_indoors.lights_off_chance=0.0 \
  "restrict_solving.restrict_parent_rooms=[\"${room_types[index % ${#room_types[@]}]}\"]" \
  "camera.spawn_camera_rigs.n_camera_rigs=$VIEWS" compute_base_views.min_candidates_ratio=4 \
  "execute_tasks.frame_range=[1,48]"
step boxes "$PYTHON" "$EXPORT_BOXES" "$work/coarse/scene.blend" "$work/boxes.json"

# The full pass gives the image and the camera; the flat pass gives depth, masks and the list of objects.
for ((rig = 0; rig < VIEWS; rig++)); do
  for pass in full flat; do
    samples=$([[ $pass == full ]] && echo "$SAMPLES" || echo 16)
    step "$pass-$rig" infinigen render coarse "frames_${rig}_0_0048_0" \
      "render.render_image_func=@$pass/render_image" "$pass/render_image.override_num_samples=$samples" \
      "execute_tasks.camera_id=[$rig,0]" "execute_tasks.frame_range=[48,48]"
  done
done
mv "$work" "$finished"
