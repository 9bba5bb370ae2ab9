if ! command -v npm >/dev/null || ! node -e 'process.exitCode = +(parseInt(process.versions.node) < 20)'; then
    echo "It needs npm, and Node.js 20 or later."
    exit 1
fi
# Node finds packages by walking up from a script, so the scripts are linked in beside them.
mkdir .peers/js
ln -s ../../tests/peers/js .peers/js/scripts
cp tests/peers/js/package*.json .peers/js
cd .peers/js
npm ci --ignore-scripts --no-audit --no-fund
