import asyncio
import os
import time

from django.db.models.signals import post_save
from django.dispatch import receiver
from django_extensions.management.signals import run_hourly_jobs

from example_project.local import DATA_DIR
from example_project.shop import catalog
from example_project.shop.models import Product, Receipt
from porch_django.jobs import job


def hold(what):
    """Stand still for as long as the test keeps a file named `hold`."""
    if (DATA_DIR / "hold").exists():
        print(f"Holding {what} in {os.getpid()}.")
    while (DATA_DIR / "hold").exists():
        time.sleep(0.01)


@receiver(post_save, sender=Receipt)
def hold_a_written_receipt(**kwargs):
    hold("a receipt")


def hold_written_products(forget_on_commit=catalog.forget_on_commit):
    """An import calls this after its bulk writes, which send no signal."""
    if Product.objects.filter(name="Hold here").exists():
        hold("a product")
    forget_on_commit()


catalog.forget_on_commit = hold_written_products


@job("linger")
def linger():
    hold("a job")


@job("nap")
async def nap():
    await asyncio.sleep(0.2)


@receiver(run_hourly_jobs)
def hourly(app, **kwargs):
    print(f"Hourly job for {app.__name__}")
