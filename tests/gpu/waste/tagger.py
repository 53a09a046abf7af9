import argparse
import json

import numpy as np
import torch
from corpus import count_ngrams
from nets import Encoder

TAGS = 17


class Experiment:
    def __init__(self, cfg):
        self.cfg = cfg
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = Encoder(cfg.dim, cfg.layers, TAGS).to(self.device)
        self.net = torch.compile(self.model, backend=cfg.backend) if cfg.compile else self.model
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        self.scaler = torch.amp.GradScaler(self.device, init_scale=2.0**30, growth_interval=50, enabled=cfg.fp16)
        self.confusion = np.zeros((TAGS, TAGS), int)
        self.ngrams = count_ngrams(cfg.vocab_seconds)

    def train_step(self, words, tags):
        dtype = torch.float16 if self.cfg.fp16 else torch.bfloat16
        with torch.autocast(self.device, dtype, enabled=self.cfg.fp16 or self.device == "cuda"):
            logits = self.net(words).flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, tags)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach(), norm, logits.argmax(-1)

    def count_each(self, predicted, tags):
        for i in range(len(tags)):
            self.confusion[tags[i].item(), predicted[i].item()] += 1

    def count_all(self, predicted, tags):
        self.confusion += torch.bincount(tags * TAGS + predicted, minlength=TAGS**2).view(TAGS, TAGS).cpu().numpy()

    def log_histograms(self, step):
        with open("histograms.jsonl", "a") as file:
            for name, parameter in self.model.named_parameters():
                for kind, tensor in (("weight", parameter.detach()), ("grad", parameter.grad)):
                    values = np.sort(tensor.cpu().numpy().ravel().astype(float))
                    counts, _ = np.histogram(values, bins=64)
                    print(json.dumps([step, name, kind, np.median(values), counts.tolist()]), file=file)

    def fit(self):
        cfg = self.cfg
        for step in range(1, cfg.steps + 1):
            words = torch.randint(8000, (cfg.batch, cfg.length), device=self.device)
            tags = torch.randint(TAGS, (words.numel(),), device=self.device)
            loss, norm, predicted = self.train_step(words, tags)
            if cfg.confusion == "each":
                self.count_each(predicted, tags)
            elif cfg.confusion == "all":
                self.count_all(predicted, tags)
            if cfg.histograms_every and step % cfg.histograms_every == 0:
                self.log_histograms(step)
            if step % cfg.log_every == 0:
                print(f"step {step} | loss {loss.item():.4f} | grad_norm {norm.item():.3f}", flush=True)


if __name__ == "__main__":
    p = argparse.ArgumentParser()
    p.add_argument("--dim", type=int, default=1024)
    p.add_argument("--layers", type=int, default=8)
    p.add_argument("--batch", type=int, default=64)
    p.add_argument("--length", type=int, default=512)
    p.add_argument("--steps", type=int, default=100_000)
    p.add_argument("--log-every", type=int, default=1)
    p.add_argument("--histograms-every", type=int, default=0)
    p.add_argument("--vocab-seconds", type=float, default=0)
    p.add_argument("--confusion", choices=["each", "all"])
    p.add_argument("--fp16", action="store_true")
    p.add_argument("--compile", action="store_true")
    p.add_argument("--backend", default="inductor")
    Experiment(p.parse_args()).fit()
