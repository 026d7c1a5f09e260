"""A project in one file: its `manage.py`, its settings and its tests."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.test import TransactionTestCase


class Groups(TransactionTestCase):
    def test_groups_come_and_go(self) -> None:
        from django.contrib.auth.models import Group

        Group.objects.bulk_create(Group(name=name) for name in "abc")
        Group.objects.filter(name="a").update(name="d")
        self.assertEqual(Group.objects.all().delete()[0], 3)


if __name__ == "__main__":
    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "shop"}},
        INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
    )
    execute_from_command_line(sys.argv)
