if ! command -v npm >/dev/null; then
    echo "It needs npm."
    exit 1
fi
mkdir .peers/axe
cp tests/peers/axe/package*.json .peers/axe
cd .peers/axe
npm ci --ignore-scripts --no-audit --no-fund
