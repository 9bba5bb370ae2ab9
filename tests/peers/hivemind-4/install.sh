# anya2a goes in beside the hub as a user would add it, and may change none of the hub's pins.
.venv/bin/uv pip install --quiet --compile-bytecode --python .peers/hivemind-4 \
    --requirement tests/peers/hivemind-4/requirements.txt --editable '.[hivemind]'
