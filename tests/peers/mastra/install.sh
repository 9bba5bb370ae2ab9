if ! command -v micromamba >/dev/null; then
    echo "It needs micromamba, to install Node.js 22."
    exit 1
fi
mkdir .peers/mastra
micromamba create --yes --quiet --prefix "$(pwd)/.peers/mastra/node" --override-channels \
    --channel conda-forge --file tests/peers/mastra/conda.txt
# Node finds packages by walking up from a script, so the scripts are linked in beside them.
ln -s ../../tests/peers/mastra .peers/mastra/scripts
cp tests/peers/mastra/package*.json .peers/mastra
cd .peers/mastra
PATH="$(pwd)/node/bin:$PATH" npm ci --ignore-scripts --no-audit --no-fund
