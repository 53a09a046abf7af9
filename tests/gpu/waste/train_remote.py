"""Trains on tiles that are fetched one by one from an object store."""

import argparse
import logging
import multiprocessing
import os
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from nets import convnet

log = logging.getLogger("train")


class Bucket(BaseHTTPRequestHandler):
    """A store in another region."""

    def do_GET(self):
        time.sleep(self.server.latency)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(os.urandom(3 * 32 * 32))

    def log_message(self, *args):
        pass


class Tiles(torch.utils.data.Dataset):
    def __init__(self, address, count):
        self.address, self.count = address, count

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        connection = HTTPConnection(*self.address)
        connection.request("GET", f"/tiles/{i}")
        body = bytearray(connection.getresponse().read())
        connection.close()
        return torch.frombuffer(body, dtype=torch.uint8).view(3, 32, 32) / 255, i % 4


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--latency", type=float, default=0.02)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tiles", type=int, default=500_000)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    store = ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
    store.latency = args.latency
    multiprocessing.Process(target=store.serve_forever, daemon=True).start()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    net = convnet(3, args.width, 3, 4).to(device)
    opt = torch.optim.Adam(net.parameters())
    loader = torch.utils.data.DataLoader(Tiles(store.server_address, args.tiles), 32, num_workers=args.workers)
    for it, (x, y) in enumerate(loader):
        loss = torch.nn.functional.cross_entropy(net(x.to(device)), y.to(device))
        opt.zero_grad()
        loss.backward()
        opt.step()
        if it % 20 == 0:
            log.info("iter %d, loss = %.4f", it, loss.item())


if __name__ == "__main__":
    main()
