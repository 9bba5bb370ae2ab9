if ! command -v npm >/dev/null || ! node -e 'process.exitCode = +(parseInt(process.versions.node) < 20)'; then
    echo "It needs npm, and Node.js 20 or later."
    exit 1
fi
mkdir -p .peers/coding/bin
cp tests/peers/coding/package*.json .peers/coding
cd .peers/coding
# Not `npm ci`, which refuses a lock that lacks the optional builds for other platforms.
npm install --ignore-scripts --no-audit --no-fund --loglevel error

# The tests' PATH is this folder alone, so that they can find no other copy of a CLI.
cd bin
link() { ln -s "$2" "$1"; }
link claude ../node_modules/@anthropic-ai/claude-code-*/claude
link opencode ../node_modules/opencode-*-*/bin/opencode
for name in gemini gemini-cli-a2a-server codex-acp; do link "$name" "../node_modules/.bin/$name"; done
for name in node sh bash env cat git sleep touch; do link "$name" "$(which "$name")"; done
