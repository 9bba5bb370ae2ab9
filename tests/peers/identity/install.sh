if ! command -v micromamba >/dev/null; then
    echo "It needs micromamba, to install Node.js 22."
    exit 1
fi
mkdir .peers/identity
micromamba create --yes --quiet --prefix "$(pwd)/.peers/identity/node" --override-channels \
    --channel conda-forge --file tests/peers/identity/conda.txt
cp tests/peers/identity/package*.json .peers/identity
cd .peers/identity
PATH="$(pwd)/node/bin:$PATH" npm ci --ignore-scripts --no-audit --no-fund
