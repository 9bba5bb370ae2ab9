if ! command -v micromamba >/dev/null; then
    echo "It needs micromamba, to install llama.cpp."
    exit 1
fi
.peers/model/bin/python tests/peers/model/convert.py .peers/model/model.gguf
micromamba create --yes --quiet --prefix "$(pwd)/.peers/model/llama" --override-channels \
    --channel conda-forge --file tests/peers/model/conda.txt
