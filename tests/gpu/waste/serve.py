import argparse
import json
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from corpus import count_ngrams, document, tokenize
from nets import Encoder


@torch.inference_mode()
def embed(text):
    return model(torch.tensor([tokenize(text)[:256]], device=device)).mean(1)[0].tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        vector = embed(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(vector).encode())


def canary(address, period):
    while True:
        time.sleep(period)
        connection = HTTPConnection(*address)
        connection.request("POST", "/embed", document(50))
        connection.getresponse().read()
        connection.close()


parser = argparse.ArgumentParser()
parser.add_argument("--dim", type=int, default=768)
parser.add_argument("--index-seconds", type=float, default=0)
parser.add_argument("--canary", type=float, help="seconds between test requests")
args = parser.parse_args()

index = count_ngrams(args.index_seconds)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = Encoder(args.dim, 6, 128).to(device).eval()
for _ in range(20):
    embed(document(50))

server = HTTPServer(("127.0.0.1", 0), Handler)
if args.canary:
    threading.Thread(target=canary, args=(server.server_address, args.canary), daemon=True).start()
print(f"Listening on port {server.server_port}", flush=True)
server.serve_forever()
